//! Draws speed ratios as bars on a logarithmic axis.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

const COLOURS: [RGBColor; 2] = [RGBColor(31, 98, 168), RGBColor(232, 148, 44)];

/// Writes an SVG file. Each row has a name, and a ratio for some of the `series`.
pub fn ratios(file: &Path, title: &str, series: [&str; 2], rows: &[(&str, [Option<f64>; 2])]) -> Result<()> {
    let page = SVGBackend::new(file, (760, 80 + 22 * rows.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let powers = rows.iter().flat_map(|(_, ratios)| ratios.iter().flatten()).map(|ratio| ratio.log2());
    let (low, high) = powers.fold((-1.0, 2.0), |(low, high), power| (power.floor().min(low), power.ceil().max(high)));
    let mut chart = ChartBuilder::on(&page)
        .caption(title, ("sans-serif", 18))
        .margin(8)
        .x_label_area_size(24)
        .y_label_area_size(230)
        .build_cartesian_2d(low..high, -0.5..rows.len() as f64 - 0.5)?;
    let name = |place: &f64| rows.iter().rev().nth(place.round() as usize).map_or("", |row| row.0).to_owned();
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 14))
        .x_labels((high - low) as usize + 1)
        .x_label_formatter(&|power| format!("{:.3}", power.exp2()).trim_end_matches('0').trim_end_matches('.').into())
        .y_labels(rows.len())
        .y_label_formatter(&name)
        .draw()?;
    for (index, (label, colour)) in series.into_iter().zip(COLOURS).enumerate() {
        let bars = rows.iter().rev().enumerate().filter_map(|(place, (_, ratios))| {
            let top = place as f64 + 0.38 * (1.0 - index as f64);
            Some(Rectangle::new([(0.0, top), (ratios[index]?.log2(), top - 0.38)], colour.filled()))
        });
        if bars.clone().next().is_some() {
            let key = move |(x, y)| Rectangle::new([(x, y - 4), (x + 14, y + 4)], colour.filled());
            chart.draw_series(bars)?.label(label).legend(key);
        }
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE).label_font(("sans-serif", 14)).draw()?;
    Ok(page.present()?)
}

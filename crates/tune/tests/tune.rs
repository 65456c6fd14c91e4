//! Steps the tuner on several ranks at once, and reads and writes its files.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use striate_schedule::Algorithm::{self, *};
use striate_schedule::{Call, Group, Kind, Root};
use striate_tune::{Choice, Forced, Key, Table, TableError, Tuning, Turn};

const RANKED: [(Algorithm, f64); 4] = [(Doubling, 900.0), (Flat, 1000.0), (Linear, 1500.0), (Ring, 9000.0)];

/// Runs calls on `ranks` ranks until they have a winner, and returns what each call ran.
fn search(ranked: &[(Algorithm, f64)], ranks: u32, mut time: impl FnMut(Algorithm) -> u64) -> Vec<Algorithm> {
    let mut tunings = vec![Tuning::new(ranked); ranks as usize];
    let (mut sums, mut history) = (vec![0; ranked.len()], Vec::new());
    let mut shared = false;
    while !shared {
        let call = |tuning: &mut Tuning| match tuning.turn() {
            Turn::Run(algorithm) => algorithm,
            Turn::Time(algorithm) => {
                tuning.record(time(algorithm));
                algorithm
            }
            Turn::Share(algorithm) => {
                shared = true;
                sums.iter_mut().zip(tuning.scores()).for_each(|(sum, score)| *sum += score);
                algorithm
            }
        };
        let ran: Vec<_> = tunings.iter_mut().map(call).collect();
        assert!(ran.iter().all(|&algorithm| algorithm == ran[0]), "ranks disagree: {ran:?}");
        history.push(ran[0]);
    }
    let winners: Vec<_> = tunings.iter_mut().map(|tuning| tuning.conclude(&sums, ranks).algorithm).collect();
    assert!(tunings.iter_mut().all(|tuning| tuning.turn() == Turn::Run(winners[0])));
    history.push(winners[0]);
    history
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn ranks_agree_whatever_they_measure(ranks in 1..9u32, times in prop::collection::vec(any::<u64>(), 1..50)) {
        let mut times = times.iter().cycle().map(|time| time >> (time % 64));
        prop_assert!(!search(&RANKED, ranks, |_| times.next().unwrap()).contains(&Ring));
    }

    #[test]
    fn a_file_cut_anywhere_is_refused(cut in 0..table().to_string().len() - 1) {
        prop_assert!(Table::parse(&table().to_string()[..cut], "Some CPU").is_err());
    }
}

#[test]
fn the_fastest_wins_despite_a_delay() {
    let mut delay = Some(1_000_000_000);
    let history = search(&RANKED, 3, |algorithm| if algorithm == Linear { delay.take().unwrap_or(500) } else { 800 });
    assert_eq!(history.last(), Some(&Linear));
}

#[test]
fn the_default_keeps_its_place_in_a_near_tie() {
    assert_eq!(search(&RANKED, 2, |algorithm| if algorithm == Doubling { 1000 } else { 990 }).last(), Some(&Doubling));
}

#[test]
fn trials_cost_under_two_percent_wherever_a_run_stops() {
    for scale in [0.3, 10.0, 5000.0] {
        let ranked = RANKED.map(|(algorithm, cost)| (algorithm, cost * scale));
        let cost = |algorithm| ranked.iter().find(|entry| entry.0 == algorithm).unwrap().1;
        let (mut tuned, mut untuned) = (1e6, 1e6);
        for algorithm in search(&ranked, 2, |algorithm| cost(algorithm) as u64) {
            (tuned, untuned) = (tuned + cost(algorithm), untuned + ranked[0].1);
            assert!(tuned < 1.02 * untuned);
        }
    }
}

fn key(call: Call) -> Key {
    Key::new(&call, &Group::new(0, 5), 3)
}

#[test]
fn a_key_is_the_same_at_the_root_and_elsewhere() {
    let at_root = Call { root: Root::Rank(2), in_place: true, ..Call::new(Kind::Gather, 0) };
    let at_root = Call { recv: Call::new(Kind::Gather, 100).recv, ..at_root };
    let elsewhere = Call { in_place: false, send: at_root.recv, recv: at_root.send, ..at_root };
    assert_eq!(Key::new(&at_root, &Group::new(2, 5), 3), key(elsewhere));
    assert_eq!(key(elsewhere).bytes, 128);
}

fn table() -> Table {
    let mut table = Table::new("Some  CPU");
    let exact = Call { any_order: true, ..Call::new(Kind::Allreduce, 4096) };
    table.insert(key(exact), Choice { algorithm: Ring, timings: vec![(Ring, 900), (Flat, 1200)] });
    table.insert(key(Call::new(Kind::Alltoallv, 0)), Choice { algorithm: Flat, timings: Vec::new() });
    table
}

#[test]
fn version_1_files_stay_readable() {
    let text = "striate-tuning 1\nmachine Some CPU\nalltoallv bytes=1 ranks=5 hosts=1 per_core=3 use=flat\n\
                allreduce bytes=4096 ranks=5 hosts=1 per_core=3 any_order use=ring ring=900ns flat=1200ns\nend\n";
    assert_eq!(Table::parse(text, "Some CPU"), Ok(table()));
}

#[test]
fn a_file_reads_back_however_an_editor_saved_it() {
    let clean = table().to_string();
    let saved = format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n").replace(' ', " \t").replace('=', " = "));
    for text in [clean.as_str(), clean.trim_end(), &saved, &clean.replace('\n', "\r")] {
        assert_eq!(Table::parse(text, "Some CPU"), Ok(table()));
    }
}

#[test]
fn foreign_and_damaged_files_say_what_is_wrong() {
    let parse = |from, to| Table::parse(&table().to_string().replace(from, to), "Some CPU").unwrap_err();
    assert_eq!(parse("striate-tuning", "other"), TableError::NotATable);
    assert_eq!(parse("tuning 1", "tuning 2"), TableError::Version("2".into()));
    assert!(matches!(parse("Some", "Other"), TableError::Machine { .. }));
    assert_eq!(parse("use=ring", "use=fan").to_string(), "line 5: \"fan\" is not an algorithm of allreduce");
    assert_eq!(parse("4096", "4000").to_string(), "line 5: bytes= must give a power of two");
}

#[test]
fn a_stored_choice_is_used_only_where_it_serves() {
    let (table, group) = (table(), Group::new(0, 5));
    let chosen = |call| table.get(&key(call), &group).map(|choice| choice.algorithm);
    assert_eq!(chosen(Call { any_order: true, in_place: true, ..Call::new(Kind::Allreduce, 3000) }), Some(Ring));
    assert_eq!(chosen(Call::new(Kind::Allreduce, 3000)), None);
    assert_eq!(chosen(Call { in_place: true, ..Call::new(Kind::Alltoallv, 0) }), None);
    assert_ne!(table.digest(), Table::new("Some CPU").digest());
}

#[test]
fn forced_algorithms_are_named_for_one_operation_or_for_all() {
    let forced: Forced = "ring, Bcast = linear,".parse().unwrap();
    assert_eq!(
        [Kind::Allgather, Kind::Bcast, Kind::Scan].map(|kind| forced.get(kind)),
        [Some(Ring), Some(Linear), None]
    );
    let error = "gather=ring".parse::<Forced>().unwrap_err().to_string();
    assert_eq!(error, "\"ring\" is not an algorithm here; use one of linear, binomial, knomial");
}

//! A tuning file, and the list of algorithms that a user forces.

use striate_schedule::{Algorithm, Call, Group, Kind};
use striate_tune::{Choice, Forced, Key, Table};

const MACHINE: &str = "m";

pub fn seeds() -> Vec<Vec<u8>> {
    let of = |&kind: &Kind| {
        let (mut table, known) = (Table::new(MACHINE), Algorithm::for_kind(kind));
        let choice = Choice { algorithm: known[0], timings: known.iter().copied().zip(900..).collect() };
        let key = Key::new(&Call::new(kind, 64), &Group::new(0, 4), 2);
        table.insert(Key { any_order: true, later_root: true, fenced_exit: true, ..key }, choice.clone());
        table.insert(key, choice);
        table.to_string().into()
    };
    Kind::ALL.iter().map(of).chain(super::texts(&["allreduce=ring, bcast = linear"])).collect()
}

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let forced = text.parse::<Forced>().inspect(|forced| {
        let fits = |&kind: &Kind| forced.get(kind).is_none_or(|chosen| Algorithm::for_kind(kind).contains(&chosen));
        assert!(Kind::ALL.iter().all(fits));
    });
    let table = Table::parse(&text, MACHINE);
    assert_eq!(Table::parse(&super::saved_on_windows(&text), MACHINE), table);
    let Ok(table) = table else { return forced.is_ok() };
    assert_eq!(Table::parse(&table.to_string(), MACHINE).as_ref(), Ok(&table));
    for (key, _) in table.iter().filter(|(key, _)| key.shape.ranks > 0) {
        let group = Group::new(0, key.shape.ranks);
        if let Some(choice) = table.get(key, &group) {
            assert!(Algorithm::for_kind(key.kind).contains(&choice.algorithm));
            assert!(choice.algorithm.serves(&key.largest_call(), &group));
        }
    }
    true
}

//! Runs every algorithm in the simulator. `cargo test --release -p striate-schedule -- --ignored` sweeps further.

use striate_schedule::sim::{Fault, Report, Scenario};
use striate_schedule::{
    Algorithm, Call, Flags, Group, Hosts, Kind, Refusal, Root, Step, Synchrony, Work, build, ranked,
};

const MIB: usize = 1 << 20;

fn algorithms() -> impl Iterator<Item = (Kind, Algorithm)> {
    Kind::ALL.iter().flat_map(|&kind| Algorithm::for_kind(kind).iter().map(move |&algorithm| (kind, algorithm)))
}

/// The report, unless the algorithm does not serve the scenario.
fn run(scenario: &Scenario, algorithm: Algorithm) -> Option<Report> {
    match scenario.run(algorithm) {
        Ok(report) => Some(report),
        Err(Fault::Refused(Refusal::Algorithm(..))) => None,
        Err(fault) => panic!("{fault}\nwith {algorithm} in {scenario:?}"),
    }
}

/// Runs with the standard bracketing if the algorithm can keep it.
fn run_strictest(scenario: &Scenario, algorithm: Algorithm) -> Option<Report> {
    run(scenario, algorithm).or_else(|| run(&Scenario { any_order: true, ..scenario.clone() }, algorithm))
}

/// A count that gives every rank a piece in the algorithms that cut a vector up.
fn full_count(kind: Kind, size: u32) -> usize {
    if matches!(kind, Kind::Bcast | Kind::Reduce | Kind::Allreduce) { size as usize + 1 } else { 1 }
}

fn check_result_and_rounds(kind: Kind, algorithm: Algorithm, size: u32, root: u32, in_place: bool) {
    let scenario = Scenario { root, in_place, count: full_count(kind, size), unit: 1, ..Scenario::new(kind, size) };
    let Some(report) = run_strictest(&scenario, algorithm) else {
        let excused = (kind, algorithm) == (Kind::Allgather, Algorithm::Doubling) && !size.is_power_of_two()
            || (kind, algorithm) == (Kind::Alltoallv, Algorithm::Flat) && in_place;
        return assert!(excused, "{algorithm} refuses {scenario:?}");
    };
    let expected = Work::of(kind, algorithm, size, scenario.count).rounds;
    let uneven_blocks = kind.name().ends_with('v') || kind == Kind::ReduceScatter;
    if size.is_power_of_two() && !uneven_blocks && !in_place {
        assert_eq!(report.rounds, expected, "{algorithm} in {scenario:?}");
    } else {
        // Swapping in place can take one round more than shifting.
        let slack = u32::from(in_place && algorithm == Algorithm::Pairwise);
        assert!(report.rounds <= expected + slack, "{} rounds with {algorithm} in {scenario:?}", report.rounds);
    }
}

fn one_level() -> impl Iterator<Item = (Kind, Algorithm)> {
    algorithms().filter(|&(_, algorithm)| algorithm != Algorithm::TwoLevel)
}

#[test]
fn every_algorithm_is_right_in_the_expected_rounds_on_1_to_70_ranks() {
    for (kind, algorithm) in one_level() {
        for size in 1..=70 {
            check_result_and_rounds(kind, algorithm, size, 0, false);
            check_result_and_rounds(kind, algorithm, size, size * 5 / 7, true);
        }
    }
}

#[test]
fn logarithmic_algorithms_are_right_on_thousands_of_ranks() {
    use Algorithm::*;
    let light = |&(kind, algorithm): &(Kind, Algorithm)| {
        let quadratic = matches!(kind, Kind::Allgather | Kind::Allgatherv | Kind::Alltoall | Kind::ReduceScatter);
        !quadratic && matches!(algorithm, Linear | Binomial | Knomial | Doubling | Halving | Bruck | Fan)
    };
    for (kind, algorithm) in algorithms().filter(light) {
        for size in [1025, 4096] {
            let scenario = Scenario { root: 777, count: 2, ..Scenario::new(kind, size) };
            let report = run(&scenario, algorithm).unwrap();
            assert!(report.rounds <= Work::of(kind, algorithm, size, 16).rounds, "{algorithm} in {scenario:?}");
        }
    }
}

#[test]
#[ignore = "takes minutes and some gigabytes"]
fn every_algorithm_is_right_from_every_root_and_on_up_to_4096_ranks() {
    for (kind, algorithm) in one_level() {
        for size in (1..=70).filter(|_| kind.is_rooted()) {
            (0..size).for_each(|root| check_result_and_rounds(kind, algorithm, size, root, root % 2 == 1));
        }
        for size in [127, 256, 1000, 1025, 4096] {
            // One round with a message between every pair would take tens of gigabytes to hold.
            if size < 4096 || !matches!(algorithm, Algorithm::Flat | Algorithm::Direct) {
                let scenario = Scenario { root: size / 3, unit: 1, ..Scenario::new(kind, size) };
                let served = run_strictest(&scenario, algorithm).is_some();
                assert!(served || algorithm == Algorithm::Doubling, "{algorithm} refuses {scenario:?}");
            }
        }
    }
}

#[test]
fn any_root_and_any_length_work() {
    for (kind, algorithm) in one_level() {
        for size in 1..=9 {
            for root in 0..if kind.is_rooted() { size } else { 1 } {
                for (count, unit) in [(0, 8), (1, 12), (5, 12), (7, 50_000), (11, MIB), (2, 5 * MIB)] {
                    for in_place in [false, true] {
                        let scenario = Scenario { root, count, unit, in_place, ..Scenario::new(kind, size) };
                        run_strictest(&scenario, algorithm);
                    }
                }
            }
        }
    }
}

#[test]
fn scratch_space_does_not_grow_with_the_data() {
    for (kind, algorithm) in one_level() {
        for in_place in [false, true] {
            let scenario = Scenario { count: 256, unit: MIB / 4, in_place, ..Scenario::new(kind, 13) };
            if let Some(report) = run_strictest(&scenario, algorithm) {
                let limit = if kind.reduces() { 16 * MIB } else { MIB / 4 };
                assert!(report.scratch <= limit, "{} bytes for {kind} by {algorithm}", report.scratch);
            }
        }
    }
}

#[test]
fn two_levels_keep_the_result_however_ranks_lie_on_hosts() {
    let placements: [fn(u32) -> u32; 4] = [|r| r / 4, |r| r % 3, |r| r * r % 5, |r| r];
    for (kind, algorithm) in algorithms().filter(|&(_, algorithm)| algorithm == Algorithm::TwoLevel) {
        for size in (5..=70).chain((kind != Kind::Allgather).then_some(4096)) {
            for (variant, placement) in (0..).zip(placements).take(if size > 70 { 2 } else { 4 }) {
                let scenario = Scenario {
                    hosts: Some(Hosts::new((0..size).map(placement))),
                    root: size * variant / 4,
                    in_place: (size + variant) % 2 == 0,
                    count: 2,
                    ..Scenario::new(kind, size)
                };
                assert_eq!(run(&scenario, algorithm).is_some(), kind != Kind::Reduce);
                run(&Scenario { any_order: true, ..scenario }, algorithm).unwrap();
            }
        }
    }
}

#[test]
fn intercommunicators_work_between_groups_of_any_sizes() {
    for &kind in Kind::ALL {
        for (size, remote) in (1..=6).flat_map(|size| [1, 2, 5, 19].map(|remote| (size, remote))) {
            for (count, unit) in [(0, 8), (3, 8), (5, MIB)] {
                let scenario = Scenario { remote, root: size / 2, count, unit, ..Scenario::new(kind, size) };
                match kind {
                    Kind::Scan | Kind::Exscan | Kind::NeighbourAllgather | Kind::NeighbourAlltoall => {
                        assert_eq!(scenario.run(Algorithm::Linear), Err(Refusal::Intercommunicator(kind).into()));
                    }
                    _ => assert!(run(&scenario, Algorithm::Linear).is_some()),
                }
            }
        }
    }
}

#[test]
fn nobody_leaves_a_barrier_before_a_late_rank_enters() {
    for &algorithm in Algorithm::for_kind(Kind::Barrier) {
        for (size, late) in (2..=20).flat_map(|size| (0..size).map(move |late| (size, late))) {
            let hosts = Some(Hosts::new((0..size).map(|rank| rank % 3)));
            let scenario = Scenario { late, hosts, ..Scenario::new(Kind::Barrier, size) };
            assert_eq!(run(&scenario, algorithm).unwrap().left_before_entry, 0, "{algorithm} in {scenario:?}");
        }
    }
    for late in 0..9 {
        let scenario = Scenario { late, remote: 6, ..Scenario::new(Kind::Barrier, 3) };
        assert_eq!(run(&scenario, Algorithm::Linear).unwrap().left_before_entry, 0);
    }
}

#[test]
fn flags_bound_what_happens_around_a_late_rank() {
    use Synchrony::*;
    for (kind, algorithm) in one_level().filter(|&(kind, _)| kind != Kind::Barrier) {
        for late in 0..8 {
            let with = |entry, exit| {
                let scenario = Scenario { late, count: 9, flags: Flags { entry, exit }, ..Scenario::new(kind, 8) };
                run_strictest(&scenario, algorithm).unwrap()
            };
            assert!(!with(AllSync, NoSync).touched_early, "{kind} by {algorithm}");
            assert_eq!(with(NoSync, AllSync).left_before_done, 0, "{kind} by {algorithm}");
            let (loose, strict) = (with(MySync, MySync), with(AllSync, AllSync));
            assert!(loose.touched_early && loose.left_before_done > 0 || kind.is_rooted() || kind.reduces());
            assert!(loose.rounds < strict.rounds, "{kind} by {algorithm}");
        }
    }
    let late_leaf = Scenario { late: 7, ..Scenario::new(Kind::Bcast, 8) };
    assert_eq!(run(&late_leaf, Algorithm::Binomial).unwrap().left_before_entry, 7);
}

fn default_for(kind: Kind, bytes: usize, size: u32, ranks_per_core: u32) -> Algorithm {
    ranked(&Call::new(kind, bytes), &Group::new(0, size), ranks_per_core)[0].0
}

#[test]
fn small_calls_on_two_ranks_are_one_exchange() {
    for kind in [Kind::Barrier, Kind::Allreduce, Kind::Alltoall, Kind::Allgather] {
        let schedule = build(&Call::new(kind, 8), &Group::new(1, 2), default_for(kind, 8, 2, 1)).unwrap();
        assert!(matches!(schedule.steps[..2], [Step::Send { .. }, Step::Recv { .. } | Step::RecvReduce { .. }]));
        assert!(!schedule.steps.contains(&Step::Wait) && schedule.scratch == 0, "{kind}: {schedule:?}");
    }
}

#[test]
fn defaults_follow_the_machine() {
    for &kind in Kind::ALL {
        let crowded = default_for(kind, 8, 8, 4);
        assert!(Work::of(kind, crowded, 8, 8).rounds <= 2, "{kind} by {crowded}");
    }
    for kind in [Kind::Barrier, Kind::Bcast, Kind::Reduce, Kind::Allreduce, Kind::Allgather, Kind::Scan] {
        let wide = Work::of(kind, default_for(kind, 8, 4096, 1), 4096, 8);
        assert!(wide.rounds <= 24 && wide.path_messages < 100.0, "{kind}: {wide:?}");
    }
    assert_eq!(default_for(Kind::Allreduce, 8 * MIB, 64, 1), Algorithm::Halving);
    let hosts = Hosts::new((0..256).map(|rank| rank / 32));
    let group = Group { hosts: Some(&hosts), ..Group::new(0, 256) };
    assert_eq!(ranked(&Call::new(Kind::Bcast, 4096), &group, 1)[0].0, Algorithm::TwoLevel);
}

#[test]
fn a_root_outside_the_communicator_is_refused() {
    for root in [Root::Rank(4), Root::Here] {
        let call = Call { root, ..Call::new(Kind::Bcast, 8) };
        assert_eq!(build(&call, &Group::new(0, 4), Algorithm::Linear), Err(Refusal::Root(root)));
    }
}

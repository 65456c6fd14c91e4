//! Messages, and the requests that hold their buffers.

use std::collections::BTreeMap;
use std::sync::Arc;

use striate::ndarray::{Array2, s};
use striate::{Any, Comm, ErrorKind, Plain, Request, Result, Selection};

use crate::refused;

/// Lengths for each of the protocols.
const LENS: [usize; 5] = [0, 3, 500, 10_000, 100_000];

#[derive(Clone, Copy, Debug, PartialEq, Plain)]
struct Particle<T> {
    id: u8,
    position: [T; 3],
}

#[derive(Clone, Copy, Plain)]
struct Meters(f64);

#[striate::test(ranks = 2)]
fn structs_and_views_of_any_stride_arrive_in_logical_order(world: &Comm) -> Result<()> {
    let particles = [1, 2].map(|id| Particle { id, position: [f64::from(id); 3] });
    let matrix = Array2::from_shape_fn((200, 150), |(i, j)| 1000 * i + j);
    let view = matrix.slice(s![..;-3, 5..;2]).reversed_axes();
    if world.rank() == 0 {
        world.send(&particles, 1, 0)?;
        (0..2).try_for_each(|_| world.send(&view, 1, 0))?;
        return world.send(&Selection::indices([4, 0, 4]).of(b"abcde")?, 1, 0);
    }
    assert_eq!(world.receive::<Particle<f64>>(0, 0)?.0, particles);
    assert!(world.receive::<usize>(0, 0)?.0.iter().eq(&view));
    let mut into = Array2::<usize>::zeros((200, 150));
    world.receive_into(&mut into.slice_mut(s![..;-3, 5..;2]).reversed_axes(), 0, 0)?;
    assert_eq!((into.slice(s![..;-3, 5..;2]).t(), into.sum()), (view, view.sum()));
    assert_eq!(world.receive::<u8>(Any, Any)?.0, b"eae");
    Ok(())
}

#[striate::test(ranks = 2)]
fn a_wrong_type_or_length_names_both_and_leaves_the_message(world: &Comm) -> Result<()> {
    for len in LENS {
        let early = (world.rank() == 1).then(|| world.start_receive(vec![0i64; len], 0, 7)).transpose()?;
        world.barrier()?;
        let Some(early) = early else {
            world.send(&vec![1.5; len], 1, 7)?;
            continue;
        };
        refused(early.wait(), ErrorKind::Type, &[&format!("{len} of f64"), "i64"]);
        let envelope = world.probe(Any, Any)?;
        assert_eq!((envelope.source(), envelope.tag(), envelope.count()), (0, 7, len));
        assert!(envelope.type_name().unwrap() == "f64" && envelope.is::<f64>() && !envelope.is::<Meters>());
        refused(world.receive::<Meters>(0, 7), ErrorKind::Type, &["f64", "Meters"]);
        refused(world.receive_value::<f64>(0, 7), ErrorKind::Type, &["of f64", "a value of f64"]);
        refused(world.receive_into(&mut vec![0u64; len], 0, 7), ErrorKind::Type, &["f64", "u64"]);
        if len > 2 {
            refused(world.receive_into(&mut [0.0; 2], 0, 7), ErrorKind::Length, &[&format!("{len} of"), "holds 2"]);
        }
        let mut room = vec![0.0; len + 1];
        assert_eq!(world.receive_into(&mut room, 0, 7)?, envelope);
        assert_eq!(room.iter().sum::<f64>(), 1.5 * len as f64);
    }
    refused(world.send(&[0u8], 0, 1 << 31), ErrorKind::Argument, &["tag"]);
    refused(world.probe(2, 0), ErrorKind::Argument, &["no rank 2"]);
    Ok(())
}

#[striate::test(ranks = 2)]
fn serde_values_arrive(world: &Comm) -> Result<()> {
    let json = serde_json::json!({"name": "grid", "sizes": [1, -2.5, null]});
    let map = BTreeMap::from([((1u8, true), u128::MAX)]);
    if world.rank() == 0 {
        return world.send_value(&json, 1, 0).and(world.send_value(&map, 1, 0)).and(world.send_value("text", 1, 0));
    }
    assert_eq!(world.receive_value::<serde_json::Value>(0, 0)?.0, json);
    refused(world.receive_value::<String>(0, 0), ErrorKind::Type, &["BTreeMap", "String"]);
    assert_eq!(world.receive_value::<BTreeMap<(u8, bool), u128>>(0, 0)?.0, map);
    assert_eq!(world.receive_value::<String>(0, 0)?.0, "text");
    Ok(())
}

#[striate::test(ranks = [1, 3])]
fn requests_that_own_their_buffers_can_be_kept_dropped_or_forgotten(world: &Comm) -> Result<()> {
    struct Inbox {
        requests: Vec<Request<Vec<usize>>>,
    }
    for len in LENS {
        let receives = (0..world.size()).map(|from| world.start_receive(vec![9; len], from, 0));
        let (mut inbox, data) =
            (Inbox { requests: receives.collect::<Result<_>>()? }, Arc::new(vec![world.rank(); len]));
        for to in 0..world.size() {
            let request = world.start_send(data.clone(), to, 0)?;
            if to % 2 == 0 { drop(request) } else { std::mem::forget(request) }
        }
        drop(data);
        while let Some(ready) = Request::wait_any(&inbox.requests)? {
            let mut request = inbox.requests.swap_remove(ready);
            assert!(request.test()?);
            let from = request.envelope()?.unwrap().source();
            assert_eq!(request.wait()?, vec![from; len]);
        }
    }
    let mut never = world.start_receive([5u8], Any, 1)?;
    assert!(!never.test()? && never.cancel()?);
    assert_eq!(never.wait()?, [5]);
    drop(world.start_receive([0u8], Any, 1)?);
    world.send(&[6u8], world.rank(), 1)?;
    assert_eq!(world.receive::<u8>(Any, 1)?.0, [6]);
    Ok(())
}

#[striate::test(ranks = [1, 3])]
fn a_scope_completes_what_was_forgotten_and_cancels_after_an_error(world: &Comm) -> Result<()> {
    let (next, last) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    for len in LENS {
        let (mine, mut theirs, mut again) = (vec![world.rank(); len], vec![9; len], vec![9; len]);
        striate::scope(|scope| {
            std::mem::forget(scope.receive_into(world, &mut theirs, last, 0)?);
            std::mem::forget(scope.send(world, &mine, next, 0)?);
            Ok(())
        })?;
        world.send_receive((&mine, next), (&mut again, last), 0)?;
        assert!(theirs == vec![last; len] && again == theirs);
    }
    let mut never = [0u8];
    let failed = striate::scope(|scope| scope.receive_into(world, &mut never, Any, 1).and(world.send(&[0u8], 9, 0)));
    refused(failed, ErrorKind::Argument, &["no rank 9"]);
    Ok(())
}

#[striate::test(ranks = 2)]
fn threads_share_a_communicator(world: &Comm) {
    let converse = |tag: u32| {
        for round in 0..200 {
            world.send(&vec![tag; round], 1 - world.rank(), tag).unwrap();
            assert_eq!(world.receive::<u32>(Any, tag).unwrap().0, vec![tag; round]);
        }
    };
    std::thread::scope(|threads| (0..3).for_each(|tag| drop(threads.spawn(move || converse(tag)))));
}

//! The Rust API on the device that `STRIATE_DEVICE` selects, beside the same on the host.

#[path = "../../../tests/cuda/kit.rs"]
mod kit;

#[test]
fn the_suite_passes_on_the_stand_in_for_cuda() {
    kit::stand_in().inspect(|environment| drop(kit::rerun(&["suite::"], environment.clone())));
}

mod suite {
    use striate::device::{self, Comparison, DeviceArray, DeviceBuffer, DeviceWindow};
    use striate::op::{Max, Sum};
    use striate::{Axis, Comm, DistArray, ErrorKind, Global, Result, Selection, Stencil, section};

    fn numbers(len: usize, first: usize) -> Vec<u32> {
        (first..first + len).map(|number| number as u32).collect()
    }

    #[striate::test(ranks = 2)]
    fn selections_travel_in_messages_and_collectives(world: &Comm) -> Result<()> {
        let (device, other) = (world.device()?, 1 - world.rank());
        for len in [2, 1000, 300_000] {
            let (even, odd) = (Selection::strided(0, &[(len, 2)]), Selection::strided(2 * len - 1, &[(len, -2)]));
            let (mut host, theirs) = (numbers(2 * len, world.rank()), numbers(2 * len, other));
            let (mine, mut got) =
                (DeviceBuffer::from_slice(&device, &host)?, DeviceBuffer::from_slice(&device, &host)?);
            world.send_receive((&mine.select(&even)?, other), (&mut got.select_mut(&odd)?, other), 0)?;
            device::copy(&even.of(&theirs)?, &mut odd.of_mut(&mut host)?)?;
            assert!(got.to_vec()? == host);

            world.all_reduce(&mut got.select_mut(&even)?, Sum)?;
            world.all_reduce(&mut even.of_mut(&mut host)?, Sum)?;
            world.broadcast(&mut got, 1)?;
            world.broadcast(&mut host, 1)?;
            let got = world.start_all_reduce(got, Max)?.wait()?;
            assert!(world.all_gather(&got)? == host.repeat(2));
        }
        Ok(())
    }

    #[striate::test(ranks = 1)]
    fn local_work_stays_on_the_device_and_mistakes_are_refused(world: &Comm) -> Result<()> {
        let mut one = DeviceBuffer::from_slice(&world.device()?, &numbers(6, 0))?;
        let (other, even) =
            (DeviceBuffer::from_slice(&world.device()?, &[10, 20, 30])?, Selection::strided(0, &[(3, 2)]));
        device::combine(&mut one.select_mut(&even)?, &other, Sum)?;
        assert_eq!(one.to_vec()?, [10, 1, 22, 3, 34, 5]);
        assert_eq!(device::find(&one.select(&even)?, Comparison::Greater, 10)?, Some(1));
        assert_eq!(device::find(&one.select(&even)?, Comparison::Less, 10)?, None);

        assert_eq!(one.select(&Selection::range(0..7)).unwrap_err().kind(), ErrorKind::Bounds);
        assert_eq!(device::copy(&other, &mut one).unwrap_err().kind(), ErrorKind::Length);
        assert_eq!(device::find(&[1u32], Comparison::Equal, 1).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!(DeviceBuffer::<u64>::zeros(&world.device()?, usize::MAX).unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(DeviceBuffer::<u8>::zeros(&world.device()?, 0)?.to_vec()?, []);
        Ok(())
    }

    #[striate::test(ranks = [1, 3])]
    fn a_window_on_devices_is_read_written_and_combined(world: &Comm) -> Result<()> {
        let (device, next, len) = (world.device()?, (world.rank() + 1) % world.size(), 50_000);
        let (mut window, even) = (DeviceWindow::zeros(world, &device, 2 * len)?, Selection::strided(0, &[(len, 2)]));
        let (mine, mut got) =
            (DeviceBuffer::from_slice(&device, &numbers(len, next))?, DeviceBuffer::zeros(&device, len)?);
        window.access(|remote| {
            remote.put(next, &even, &mine)?;
            remote.with_budget(40_000).get(next, &even, &mut got)?;
            remote.accumulate(next, &even, &vec![5; len], Sum)?;
            remote.fetch_op(0, 1, 1, Sum)
        })?;
        assert!(got.to_vec()? == numbers(len, next));
        let mut wanted: Vec<u32> = numbers(len, world.rank() + 5).into_iter().flat_map(|number| [number, 0]).collect();
        wanted[1] = if world.rank() == 0 { world.size() as u32 } else { 0 };
        assert!(window.part().to_vec()? == wanted);
        Ok(())
    }

    #[striate::test(ranks = [1, 4])]
    fn arrays_on_devices_agree_with_those_on_the_host(world: &Comm) -> Result<()> {
        let (device, axes) =
            (world.device()?, [Axis::block(40).halo(2).periodic(), Axis::block(50).halo(2).starting_at(-3)]);
        let mut host = DistArray::from_fn(world, axes, |Global([i, j])| (100 * i + j + 3) as u32)?;
        let mut array = DeviceArray::zeros(world, &device, axes)?;
        let mut dealt = DistArray::zeros(world, [Axis::cyclic(40), Axis::whole(50)])?;
        dealt.assign(&host)?;
        array.upload(.., &dealt)?;
        array.exchange_halos(Stencil::Box)?;
        host.exchange_halos(Stencil::Box)?;
        assert_eq!(array.to_host()?.as_slice(), host.as_slice());

        let mut turned = DeviceArray::zeros(world, &device, [Axis::whole(50), Axis::block(40)])?;
        turned.assign(section![..;-1, ..], array.view().t())?;
        dealt.view_mut().fill(0);
        turned.slice(section![..;-1, ..])?.t().download(&mut dealt)?;
        dealt.view().for_each_local(|Global([i, j]), &x| assert_eq!(x, (100 * i + j) as u32));

        for value in [0, 2130, 5000] {
            let found = array.slice(section![.., ..;-2])?.find(Comparison::Greater, value)?;
            assert_eq!(found, host.slice(section![.., ..;-2])?.find(|&x| x > value)?);
        }
        assert_eq!(turned.assign(.., &array).unwrap_err().kind(), ErrorKind::Length);
        Ok(())
    }
}

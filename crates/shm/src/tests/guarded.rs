//! The biased lock between real threads.

use crate::Guarded;

#[test]
fn no_update_is_lost_when_a_second_thread_arrives() {
    for _ in 0..50 {
        let counter = Guarded::new(0u64);
        let count = || {
            for _ in 0..20_000 {
                let mut guard = counter.lock();
                *guard = std::hint::black_box(*guard) + 1;
            }
        };
        drop(counter.lock());
        std::thread::scope(|scope| {
            scope.spawn(count);
            count();
        });
        assert!(counter.is_shared());
        assert_eq!(*counter.lock(), 40_000);
    }
}

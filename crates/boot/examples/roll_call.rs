//! Each rank publishes a greeting and checks all the others. Start it with any launcher that serves PMI-1.

use striate_boot::{Boot, Error};

fn main() -> Result<(), Error> {
    let greeting = |rank| format!("hello from rank = {rank}");
    let mut boot = Boot::from_env()?;
    let hosts = boot.hosts()?;
    boot.put(&format!("greeting {}", boot.rank()), &greeting(boot.rank()))?;
    boot.fence()?;
    for rank in 0..boot.size() {
        if boot.get(&format!("greeting {rank}"))? != greeting(rank) {
            boot.abort(1, "a greeting was changed on its way");
        }
    }
    if boot.rank() == 0 {
        println!("{} ranks of {} answered", boot.size(), boot.job());
        hosts.inspect(|hosts| println!("their hosts are {hosts:?}"));
    }
    boot.finalize()
}

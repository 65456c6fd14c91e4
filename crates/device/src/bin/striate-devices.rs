//! Lists the devices for `striate info`, which cannot load their drivers when it is linked statically.

fn main() {
    print!("{}", striate_device::survey());
}

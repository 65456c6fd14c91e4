//! Prints `mpi.h`.

fn main() {
    print!("{}", striate_mpi_spec::c_header());
}

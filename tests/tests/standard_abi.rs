//! The cases that assume no value of MPICH's, built for the standard ABI.

use striate_tests::cases;

cases!(partitions_arrive, "partitioned.abi");
cases!(reductions_combine, "coll_ops.abi");
cases!(tools_see_the_settings_and_the_traffic, "tools.abi");
cases!(topologies_know_their_neighbours, "topologies.abi");
cases!(windows_are_read_and_written, "windows.abi");

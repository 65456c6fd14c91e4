//! Parallel files, with real ranks on a real file system.

use striate_tests::cases;

cases!(data_goes_through_views, "file_views");
cases!(data_is_converted, "file_datareps");
cases!(failures_reach_every_rank, "file_errors");
cases!(pointers_modes_and_requests_work, "file_calls");

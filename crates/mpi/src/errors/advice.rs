//! What the checker advises after an error that ends the job.

use crate::prelude::*;

/// A line to add to the message, or nothing.
pub fn after(class: Class) -> String {
    let advice = match class {
        _ if !striate_engine::watch::is_checking() => return String::new(),
        MPI_ERR_BUFFER => "Pass the address of memory that holds the data, and a different one for each buffer.",
        MPI_ERR_TRUNCATE | MPI_ERR_IN_STATUS => {
            "Make the receive's count and datatype hold all that is sent; MPI_Probe tells the size."
        }
        MPI_ERR_RMA_RANGE | MPI_ERR_DISP => {
            "Keep the displacement, times the target's disp_unit, and the data within the target's window."
        }
        MPI_ERR_RMA_SYNC => {
            "Open an epoch first, with MPI_Win_fence, MPI_Win_lock or MPI_Win_start, and close it in the same way."
        }
        MPI_ERR_TYPE => "Commit a datatype before it moves data, and free it only after its last use.",
        MPI_ERR_COMM | MPI_ERR_GROUP | MPI_ERR_OP | MPI_ERR_WIN | MPI_ERR_REQUEST | MPI_ERR_INFO => {
            "Use a handle only while its object exists: freeing or completing it ends all copies of the handle too."
        }
        MPI_ERR_RANK | MPI_ERR_ROOT => "Ranks go from 0 to one less than the size of the communicator that is passed.",
        _ => "Correct the argument that is named.",
    };
    format!("\n  Fix: {advice}")
}

/* A disk that fills up. TMPDIR must be on a file system of a mebibyte. */
#include "check.h"

#include "file.h"

CASE(strided_writes_to_a_small_disk_return_its_class, 2) {
    enum { COUNT = 1 << 20 };
    static int values[COUNT];
    MPI_File file = open_scratch();
    view_cyclic(file, 3);
    OK(MPI_File_set_size(file, 12 * COUNT));
    CHECK_CLASS(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_preallocate(file, 12 * COUNT), MPI_ERR_NO_SPACE);
    close_scratch(file);
}

/* Striate's additions to MPI: plans that copy between any two block-cyclic distributions, datatypes explained, and devices.
 *
 * A plan sends at most one message to each rank, and making one takes no time for each element. Its functions are
 * collective, return an MPI error code, and raise errors on the handler of the plan's communicator.
 * For the standard ABI, include mpi_abi.h first. */
#ifndef STRIATE_H
#define STRIATE_H

#ifndef MPI_VERSION
#include <mpi.h>
#endif

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct striate_plan_s *striate_plan;

/* One axis of a distributed array, and the indices of it that a plan copies. Indices begin at 0. */
typedef struct striate_axis {
    MPI_Count extent;      /* the number of indices */
    MPI_Count block;       /* how many are dealt out at a time; 0 for extent / procs, rounded up */
    MPI_Count procs;       /* the side of the grid of processes */
    MPI_Count first_owner; /* the place along that side that has the first block */
    MPI_Count start;       /* the indices start, start + step, and so on, count in all; step may be negative */
    MPI_Count step;
    MPI_Count count;
    MPI_Count place;       /* this rank's place along the side; if negative it has no elements, and the rest is ignored */
    MPI_Count stride;      /* the distance in elements between neighbours in this rank's memory */
} striate_axis;

/* Plans to copy a section of one array to a section of another. source[i] and target[i] have the same count, so to
 * transpose, list the axes of one in another order. Every place in each grid belongs to one rank of comm. The element
 * type has no gaps. */
int striate_plan_create(int axes, const striate_axis source[], const striate_axis target[], MPI_Datatype element,
                        MPI_Comm comm, striate_plan *plan);

/* Plans what ScaLAPACK's p?gemr2d does: B(ib:ib+m-1, jb:jb+n-1) = A(ia:ia+m-1, ja:ja+n-1), with indices from 1. If
 * transpose is not 0, the source is the transpose of A(ia:ia+n-1, ja:ja+m-1).
 *
 * A grid is {nprow, npcol, myrow, mycol}, as blacs_gridinfo gives them. A rank outside it has a negative myrow, and its
 * descriptor is ignored. */
int striate_plan_create_scalapack(int transpose, int m, int n, int ia, int ja, const int desca[9], const int grida[4],
                                  int ib, int jb, const int descb[9], const int gridb[4], MPI_Datatype element,
                                  MPI_Comm comm, striate_plan *plan);

/* Cuts the plan's transfers into messages of at most the least of the ranks' bytes, each of which waits for its
 * receive. 0 sets no limit. */
int striate_plan_set_budget(striate_plan plan, MPI_Count bytes);

/* Runs a plan on this rank's local arrays. If their sections overlap or interleave in memory, the rank copies what it
 * sends to a temporary first, whatever the budget. */
int striate_plan_execute(striate_plan plan, const void *source, void *target);

/* Frees a plan, and sets it to NULL. */
int striate_plan_free(striate_plan *plan);

/* The most characters in an explanation, with its terminator. */
#define STRIATE_MAX_EXPLANATION 8192

/* Stores some lines for a person about a message of count of a datatype, which need not be committed: the size, the
 * bounds, the simplified layout, the kernel that moves it, and a picture of its bytes. text has room for capacity
 * characters, and what does not fit is left out. The call is local. */
int striate_type_explain(MPI_Datatype datatype, MPI_Count count, char text[], int capacity);

/* Devices. An address of CUDA memory can be given to any call that moves data. These calls are local, and take the
 * objects of OpenCL and CUDA as void *, so that this header needs neither's. */

/* Stores an address that stands for the first byte of a cl_mem. It, and any address up to the buffer's end, can be
 * given to any call that moves data, and as the base of a window; the host cannot load from it. The library's work on
 * the buffer goes on queue, a cl_command_queue that runs in order, after what is there already. */
int striate_opencl_attach(void *queue, void *buffer, void **address);

/* Gives up an address that striate_opencl_attach stored, once no operation or window uses it. */
int striate_opencl_detach(void *address);

/* Makes the library's later work on the device that has address wait for what is now on another cl_command_queue or
 * cudaStream_t of the same context. The host does not wait. An operation that has completed needs no such call: all
 * that it wrote is in place for any queue or stream. */
int striate_device_follow(const void *address, void *queue);

/* What a launch asks for. A field that is 0 asks for nothing. */
typedef struct striate_launch {
    size_t groups[3];          /* along each side; in CUDA, the grid */
    size_t group[3];           /* work items along each side of a group; in CUDA, the block */
    size_t local_bytes;        /* local (shared) memory of a group, beyond what the kernel has or has been given */
    size_t constant_bytes;     /* the largest constant buffer */
    size_t constant_arguments; /* this, and the images and samplers, are also counted where the driver tells of them */
    size_t argument_bytes;     /* all arguments */
    size_t read_images;
    size_t write_images;
    size_t samplers;
    size_t allocation_bytes;   /* the largest buffer */
} striate_launch;

/* Checks a launch of the program's own cl_kernel against the limits of the queue's device and of the compiled kernel.
 * Sets *fits to 1 or 0. If 0, text gets a sentence with what was asked, the limit and a size that fits, and *launch is
 * cut down to that size unless the kernel itself must change; another limit may remain, so check again. */
int striate_opencl_check_launch(void *queue, void *kernel, striate_launch *launch, int *fits, char text[], int capacity);

/* The same for a CUfunction of the thread's context, such as cudaGetFuncBySymbol gives. */
int striate_cuda_check_launch(void *function, striate_launch *launch, int *fits, char text[], int capacity);

#ifdef __cplusplus
}
#endif

#endif

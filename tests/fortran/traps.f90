! Built with floating-point traps. Signalling NaNs surround the data, so a lane that touched one would end the job.
program traps
  use, intrinsic :: iso_fortran_env, only: int64
  use mpi
  implicit none
  integer, parameter :: LONGEST = 3000
  integer(int64), parameter :: SIGNALLING = int(z'7ff0000000000001', int64)
  integer(int64) :: x(LONGEST + 8), y(8 * LONGEST + 8)
  integer :: rank, ranks, n, e

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  do n = 0, 19
    call collectives(n, 1)
  end do
  ! Often enough for the tuner to try its candidates and choose.
  call collectives(1, 400)
  call collectives(LONGEST, 100)
  call check(MPI_Wtime() > MPI_Wtick(), 'the clock')
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'

contains

  subroutine collectives(n, times)
    integer, intent(in) :: n, times
    integer :: turn
    x = SIGNALLING
    y = SIGNALLING
    x(:n) = transfer(2d0, x(1))
    do turn = 1, times
      call MPI_Barrier(MPI_COMM_WORLD, e)
      call MPI_Bcast(x, n, MPI_REAL8, 0, MPI_COMM_WORLD, e)
      call MPI_Reduce(x, y, n, MPI_REAL8, MPI_MAX, 0, MPI_COMM_WORLD, e)
      call MPI_Scan(x, y, n / 2, MPI_COMPLEX16, MPI_PROD, MPI_COMM_WORLD, e)
      call MPI_Allreduce(x, y, n / 2, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, e)
      call MPI_Reduce_scatter_block(x, y, n / ranks, MPI_REAL8, MPI_PROD, MPI_COMM_WORLD, e)
      call MPI_Allreduce(x, y, n, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, e)
      call check(all(y(:n) == transfer(2d0 * ranks, x(1))) .and. y(n + 1) == SIGNALLING, 'a sum')
      call MPI_Alltoall(x, n / ranks, MPI_REAL8, y(n + 2), n / ranks, MPI_REAL8, MPI_COMM_WORLD, e)
      call MPI_Allgather(x, n, MPI_REAL8, y(n + 2), n, MPI_REAL8, MPI_COMM_WORLD, e)
    end do
  end subroutine
end program

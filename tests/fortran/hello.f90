! Uses both modules in ways that any compiler's must allow.
subroutine add_up(total)
  use mpi
  implicit none
  integer, intent(inout) :: total
  integer :: requests(2), ierror
  requests = MPI_REQUEST_NULL
  call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(2), ierror)
  call MPI_Waitall(1, requests(2), MPI_STATUSES_IGNORE, ierror)
  call MPI_F_sync_reg(total)
end subroutine

program hello
  use mpi_f08
  implicit none
  integer :: rank, total, bytes
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call add_up(total)
  call MPI_Sizeof(1d0, bytes)
  if (rank == 0 .and. MPI_COMM_WORLD /= MPI_COMM_SELF) print '(i0, 1x, i0, l2)', total, bytes, MPI_SUBARRAYS_SUPPORTED
  call MPI_Finalize()
end program

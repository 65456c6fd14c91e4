! One job in two languages, with a profiler in each. The other half is mixed.c.
module counters
  implicit none
  integer :: barriers = 0, broadcasts = 0
end module

subroutine MPI_Bcast(buffer, count, datatype, root, comm, ierror)
  use mpi, only: PMPI_Bcast
  use counters
  implicit none
  integer :: buffer(*), count, datatype, root, comm, ierror
  broadcasts = broadcasts + 1
  call PMPI_Bcast(buffer, count, datatype, root, comm, ierror)
end subroutine

subroutine MPI_Barrier_f08(comm, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  use counters
  implicit none
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  barriers = barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine through_f08
  use mpi_f08
  implicit none
  logical, external :: c_knows_f08_status_ignore
  call MPI_Barrier(MPI_COMM_WORLD)
  call check(c_knows_f08_status_ignore(MPI_STATUS_IGNORE), 'MPI_F08_STATUS_IGNORE')
end subroutine

program mixed
  use mpi
  use counters
  implicit none
  integer, external :: c_barriers, c_broadcasts, c_key, c_get_int
  integer(MPI_ADDRESS_KIND), external :: c_get_aint, c_set_address
  logical, external :: c_knows_status_ignore, c_gets_address
  integer(MPI_ADDRESS_KIND) :: value, address
  integer :: rank, key, comm, copy, a(2, 3), e
  logical :: found

  call c_init
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call check(c_knows_status_ignore(MPI_STATUS_IGNORE), 'MPI_F_STATUS_IGNORE')

  a = rank
  call MPI_Bcast(a(1, :), 3, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
  call check(all(a(1, :) == 0) .and. all(a(2, :) == rank), 'a section passes through a profiler')
  call through_f08
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call check(broadcasts == 1 .and. barriers == 1, 'the Fortran profiler saw its calls')
  call check(c_broadcasts() == 0 .and. c_barriers() == 1, 'the C profiler saw the rest')

  ! C gets a pointer to Fortran's integer, which lasts as long as any copy of the attribute.
  key = c_key()
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_set_attr(comm, key, 2_8**40 + 1, e)
  call MPI_Comm_dup(comm, copy, e)
  call MPI_Comm_free(comm, e)
  call check(c_get_aint(copy, key) == 2_8**40 + 1, 'a wide integer, read by C')
  call MPI_Comm_get_attr(copy, key, value, found, e)
  call check(value == 2_8**40 + 1, 'a wide integer, copied by C')
  call MPI_Attr_get(copy, key, a(1, 1), found, e)
  call check(a(1, 1) == 1, 'its low part')
  call MPI_Attr_put(copy, key, -7, e)
  call MPI_Comm_get_attr(copy, key, value, found, e)
  call check(c_get_int(copy, key) == -7 .and. value == -7, 'a default integer')
  call check(c_get_int(MPI_COMM_WORLD, MPI_TAG_UB) == huge(key), 'a predefined key in both languages')

  ! Fortran gets C's pointer as an integer, and its copy callback leaves it a pointer.
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND, e)
  address = c_set_address(copy, key)
  call MPI_Comm_dup(copy, comm, e)
  call MPI_Comm_get_attr(comm, key, value, found, e)
  call check(value == address .and. c_gets_address(comm, key), 'an address')

  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'
end program

! What mpi_f08 adds to the older interfaces. With MPI_4_0 defined, it leaves out what later versions brought.
module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: deleted = 0, freed = 0
  type(MPI_File) :: blamed
contains
  subroutine add(left, right, n, datatype)
    type(c_ptr), value :: left, right
    integer(MPI_COUNT_KIND) :: n
    type(MPI_Datatype) :: datatype
    integer, pointer :: l(:), r(:)
    call check(datatype == MPI_INTEGER, 'the type of an operation')
    call c_f_pointer(left, l, [n])
    call c_f_pointer(right, r, [n])
    r = l + r
  end subroutine

  subroutine copy(old, key, state, value, copied, keep, ierror)
    type(MPI_Datatype) :: old
    integer :: key, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copied
    logical :: keep
    copied = value + state
    keep = old /= MPI_DATATYPE_NULL .and. key /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine delete(datatype, key, value, state, ierror)
    type(MPI_Datatype) :: datatype
    integer :: key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = int(value - state - 2_8**40)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: ierror
    status%MPI_TAG = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    freed = freed + int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    ierror = merge(MPI_SUCCESS, MPI_ERR_OTHER, complete)
  end subroutine

  subroutine blame(file, code)
    type(MPI_File) :: file
    integer :: code
    blamed = file
  end subroutine

  ! Stores integers with the state added.
  subroutine shift(userbuf, datatype, count, filebuf, position, state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: user(:), stored(:)
    call c_f_pointer(userbuf, user, [position + count])
    call c_f_pointer(filebuf, stored, [count])
    stored = user(position + 1:) + int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine four_bytes(datatype, extent, state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: ierror
    extent = 4
    ierror = MPI_SUCCESS
  end subroutine
end module

program modern
  use callbacks
  implicit none
  integer :: rank, n

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call handles
  call numbers
  call attributes
  call requests
  call memory
  call files
#ifndef MPI_4_0
  call properties
#endif
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'

contains

  subroutine handles
    class(*), allocatable :: anything, other
    type(MPI_Comm) :: pair(2)
    pair = [MPI_COMM_SELF, MPI_COMM_WORLD]
    call check(all((pair == MPI_COMM_WORLD) .eqv. [.false., .true.]) .and. pair(1) /= pair(2), 'comparisons')
    allocate (anything, source=pair(2))
    allocate (other, source=MPI_SUM)
    call check(.not. same_type_as(anything, other), 'types of handles differ')
    call MPI_Comm_size(transfer(anything, pair(1)), n)
    call check(n == 2 .and. storage_size(other) == 32, 'a polymorphic handle')
  end subroutine

  subroutine numbers
    integer, parameter :: quad = selected_real_kind(33)
    real(quad) :: x
    complex(quad) :: z
    type(MPI_Op) :: op
    type(MPI_Datatype) :: datatype
    x = merge(1.0_quad, epsilon(x), rank == 0)
    call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_REAL16, MPI_SUM, MPI_COMM_WORLD)
    call check(x == 1 + epsilon(x), 'a sum in quadruple precision')
    z = cmplx(x, rank + 1, quad)
    call MPI_Type_create_f90_complex(33, MPI_UNDEFINED, datatype)
    call MPI_Allreduce(MPI_IN_PLACE, z, 1, datatype, MPI_PROD, MPI_COMM_WORLD)
    call check(z == cmplx(x * x - 2, 2 * x + x, quad), 'a complex product')
    call MPI_Sizeof(z, n)
    call check(n == 32, 'the size of a scalar')
    call MPI_Sizeof([1.0, 2.0], n)
    call check(n == 4, 'the size of an element')
#ifndef MPI_4_0
    call MPI_Op_create_c(add, .true., op)
#else
    op = MPI_SUM
#endif
    call MPI_Allreduce(rank + 3, n, 1_MPI_COUNT_KIND, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(n == 7, 'a large count')
  end subroutine

  subroutine attributes
    type(MPI_Datatype) :: one, two
    type(MPI_Win) :: window
    type(c_ptr) :: base
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key
    logical :: found
    call MPI_Type_create_keyval(copy, delete, key, 5_MPI_ADDRESS_KIND)
    call MPI_Type_dup(MPI_REAL, one)
    call MPI_Type_set_attr(one, key, 2_8**40 + 3)
    call MPI_Type_dup(one, two)
    call MPI_Type_get_attr(two, key, value, found)
    call check(found .and. value == 2_8**40 + 8, 'a copy callback')
    call MPI_Type_free(two)
    call check(deleted == 3, 'a delete callback')
    call MPI_Win_allocate(24_MPI_ADDRESS_KIND, 8, MPI_INFO_NULL, MPI_COMM_WORLD, base, window)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, found)
    call check(value == transfer(base, value), 'the base of a window')
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, found)
    call check(value == 24, 'its size')
    call MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, value, found)
    call check(value == 8, 'its unit')
    call MPI_Win_free(window)
  end subroutine

  subroutine requests
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: old(MPI_STATUS_SIZE)
    call MPI_Grequest_start(query, release, cancel, 11_MPI_ADDRESS_KIND, request)
    call MPI_Grequest_complete(request)
    call MPI_Cancel(request)
    call MPI_Wait(request, status)
    call check(status%MPI_TAG == 11 .and. freed == 11, 'a generalized request')
    call MPI_Status_f082f(status, old, n)
    call check(old(MPI_TAG) == 11, 'a converted status')
  end subroutine

  subroutine memory
    type(c_ptr) :: address, detached
    integer, pointer :: room(:)
    call MPI_Alloc_mem(400_MPI_ADDRESS_KIND, MPI_INFO_NULL, address)
    call c_f_pointer(address, room, [100])
    call MPI_Buffer_attach(room, 400)
    call MPI_Buffer_detach(detached, n)
    call check(c_associated(address, detached) .and. n == 400, 'a detached buffer')
    call MPI_Free_mem(room)
#ifndef MPI_4_0
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Bsend(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Recv(n, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Buffer_detach(detached, n)
    call check(c_associated(detached, c_loc(MPI_BUFFER_AUTOMATIC)), 'an automatic buffer')
#endif
  end subroutine

  subroutine files
    type(MPI_File) :: file
    type(MPI_Errhandler) :: handler
    integer :: values(4), ierror
    call MPI_Register_datarep('shifted', MPI_CONVERSION_FN_NULL, shift, four_bytes, 100_MPI_ADDRESS_KIND)
    call MPI_File_open(MPI_COMM_SELF, achar(65 + rank), MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL)
    call MPI_File_write(file, [1, 2, 3, 4], 4, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, values, 4, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(all(values == [101, 102, 103, 104]), 'a representation')
    call MPI_File_create_errhandler(blame, handler)
    call MPI_File_set_errhandler(file, handler)
    ! The conversion would get an address, and no way to know of the gaps.
    call MPI_File_write(file, values(::2), 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call check(ierror /= MPI_SUCCESS .and. blamed == file, 'the handler of a file')
    call MPI_File_close(file)
  end subroutine

#ifndef MPI_4_0
  subroutine properties
    type(MPI_Info) :: info
    character(len=8) :: value
    logical :: truth, falsehood, found
    integer :: ierror
    call MPI_Abi_get_fortran_booleans(4, truth, falsehood, found)
    call check(found .and. transfer(truth, 0) == transfer(.true., 0) .and. .not. falsehood, 'booleans')
    call MPI_Abi_get_fortran_info(info)
    call MPI_Info_get(info, 'mpi_double_precision_size', 8, value, found)
    call check(found .and. value == '8', 'a size')
    call MPI_Info_get(info, 'mpi_real16_supported', 8, value, found)
    call check(found .and. value == 'true', 'an optional type')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Abi_set_fortran_info(info, ierror)
    call MPI_Error_class(ierror, n)
    call check(n == MPI_ERR_ABI, 'the types are fixed')
  end subroutine
#endif
end program

! Array sections with gaps, in every kind of call, through mpi_f08 or, without F08 defined, through mpi.
! Each result is compared with what Fortran's own assignment gives, gaps included.
#ifdef F08
#define MODULE mpi_f08
#define HANDLE(kind) type(kind)
#else
#define MODULE mpi
#define HANDLE(kind) integer
#endif
program sections
  use MODULE
  implicit none
  type :: particle
    real(8) :: x
    integer :: id
  end type
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype) :: datatype
  integer, asynchronous :: a(6, 5, 4), b(6, 5, 4)
  integer :: theirs(6, 5, 4), expected(6, 5, 4), both(6, 5, 4, 0:1)
  integer :: rank, other, e, i

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  other = 1 - rank
  both = reshape([(i, i = 1, size(both))], shape(both))
  theirs = both(:, :, :, other)
  call check(MPI_SUBARRAYS_SUPPORTED, 'the constant')
  call messages
  call datatypes
  call collectives
  call reductions
  call windows_and_files
  call local_calls
  call refusals
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'

contains

  ! Compares b with what is expected, and starts afresh.
  subroutine verify(what)
    character(len=*), intent(in) :: what
    call check(all(b == expected), what)
    call reset
  end subroutine

  subroutine reset
    a = both(:, :, :, rank)
    b = -1
    expected = -1
  end subroutine

  subroutine messages
    real(8), allocatable :: large(:, :)
    call reset
    call MPI_Irecv(b(6:1:-2, 2:3, 1:4:3), 12, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Isend(a(2, 1:3, :), 12, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    expected(6:1:-2, 2:3, 1:4:3) = reshape(theirs(2, 1:3, :), [3, 2, 2])
    call verify('sections of two shapes, nonblocking')

    call MPI_Sendrecv(a(1, :, :), 7, MPI_INTEGER, other, 0, b(3, :, :), 7, MPI_INTEGER, other, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    expected(3, :, 1) = theirs(1, :, 1)
    expected(3, 1:2, 2) = theirs(1, 1:2, 2)
    call verify('a count that ends inside a section')

    ! The values change after the request is made, which a copy would miss.
    call MPI_Send_init(a(4, :, 2), 5, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), e)
    call MPI_Recv_init(b(1, 1, :), 4, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, requests(2), e)
    a = -a
    call MPI_Startall(2, requests, e)
    call MPI_Recv(b(5, :, 3), 5, MPI_INTEGER, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    expected(5, :, 3) = -theirs(4, :, 2)
    call verify('a persistent send')

    large = reshape([(real(i + rank, 8), i = 1, 3 * 200000)], [3, 200000])
    call MPI_Sendrecv_replace(large(2, :), 200000, MPI_REAL8, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    large(2, :) = large(2, :) - other + rank
    call check(all(nint(large) == reshape([(i + rank, i = 1, size(large))], shape(large))), 'a long message')
  end subroutine

  subroutine datatypes
    type(particle), target :: p(8)
    integer, pointer :: ids(:)
    character(len=3) :: words(4)
    ! Displacements count in the section as if it were contiguous.
    call MPI_Type_vector(2, 2, 4, MPI_INTEGER, datatype, e)
    call MPI_Type_commit(datatype, e)
    call MPI_Sendrecv(a(1, :, :), 1, datatype, other, 0, b(:, 1, 1), 4, MPI_INTEGER, other, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    expected(1:4, 1, 1) = [theirs(1, 1:2, 1), theirs(1, 5, 1), theirs(1, 1, 2)]
    call verify('a vector in a section')

    p = [(particle(i + rank, -i - rank), i = 1, 8)]
    call MPI_Type_create_struct(2, [1, 1], [0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND], [MPI_REAL8, MPI_INTEGER], &
                                datatype, e)
    call MPI_Type_commit(datatype, e)
    call MPI_Bcast(p(2::3), 3, datatype, 0, MPI_COMM_WORLD, e)
    call check(all(p%id == [(-i - merge(0, rank, mod(i, 3) == 2), i = 1, 8)]), 'structs in a section')
    call check(all(nint(p%x) == -p%id), 'the other member')

    ids => p%id
    call broadcast(ids)
    call check(all(p%id == [(-i, i = 1, 8)]) .and. nint(p(1)%x) == 1 + rank, 'a pointer to components')

    words = merge(['abc', 'def', 'ghi', 'jkl'], '...', rank == 0)
    call MPI_Bcast(words(::2), 5, MPI_CHARACTER, 0, MPI_COMM_WORLD, e)
    call check(rank == 0 .or. all(words == ['abc', '...', 'gh.', '...']), 'strings')
  end subroutine

  subroutine broadcast(values)
    integer, pointer, intent(in) :: values(:)
    call MPI_Bcast(values, size(values), MPI_INTEGER, 0, MPI_COMM_WORLD, e)
  end subroutine

  subroutine collectives
    integer, allocatable, save :: nothing(:, :)
    call MPI_Iallgather(a(2, 1:3, 1), 3, MPI_INTEGER, b(4, :, :), 3, MPI_INTEGER, MPI_COMM_WORLD, requests(1), e)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    expected(4, :, 1) = [both(2, 1:3, 1, 0), both(2, 1:2, 1, 1)]
    expected(4, 1, 2) = both(2, 3, 1, 1)
    call verify('blocks that cross a row')

    call MPI_Alltoallv(a(1, :, 1), [2, 2], [3, 0], MPI_INTEGER, b(2, 2, :), [2, 2], [2, 0], MPI_INTEGER, MPI_COMM_WORLD, e)
    i = merge(4, 1, rank == 0)
    expected(2, 2, :) = [both(1, i:i + 1, 1, 1), both(1, i:i + 1, 1, 0)]
    call verify('displacements')

    if (rank == 0) then
      call MPI_Gatherv(a(1, 1, 1:2), 2, MPI_INTEGER, b(1, :, 1), [2, 2], [0, 3], MPI_INTEGER, 0, MPI_COMM_WORLD, e)
      expected(1, :, 1) = [both(1, 1, 1:2, 0), -1, both(1, 1, 1:2, 1)]
    else
#ifdef F08
      call MPI_Gatherv(a(1, 1, 1:2), 2, MPI_INTEGER, nothing, [0], [0], MPI_INTEGER, 0, MPI_COMM_WORLD, e)
#else
      call MPI_Gatherv(a(1, 1, 1:2), 2, MPI_INTEGER, nothing, 0, 0, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
#endif
    end if
    call verify('arguments that count only at the root')
  end subroutine

  subroutine reductions
    call MPI_Iallreduce(a(1, :, :), b(2:6, 1, :), 20, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), e)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    expected(2:6, 1, :) = sum(both(1, :, :, :), 3)
    call verify('a nonblocking sum')

    b = a
    expected = a
    call MPI_Allreduce(MPI_IN_PLACE, b(::2, 3, 2), 3, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, e)
    expected(::2, 3, 2) = both(::2, 3, 2, 1)
    call verify('in place')

    call MPI_Reduce_scatter_block(a(3, 1, :), b(1, 1:2, 1), 2, MPI_INTEGER, MPI_MIN, MPI_COMM_WORLD, e)
    expected(1, 1:2, 1) = both(3, 1, 2 * rank + 1:2 * rank + 2, 0)
    call verify('a scattered minimum')
  end subroutine

  subroutine windows_and_files
    HANDLE(MPI_Win) :: window
    HANDLE(MPI_File) :: file
    call MPI_Win_create(b, 480_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, e)
    call MPI_Win_fence(0, window, e)
    call MPI_Put(a(1, :, 1), 5, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 5, MPI_INTEGER, window, e)
    call MPI_Win_fence(0, window, e)
    call MPI_Get(b(2, 2, 2:4), 3, MPI_INTEGER, other, 1_MPI_ADDRESS_KIND, 3, MPI_INTEGER, window, e)
    call MPI_Win_fence(0, window, e)
    call MPI_Win_free(window, e)
    expected(1:5, 1, 1) = theirs(1, :, 1)
    expected(2, 2, 2:4) = a(1, 2:4, 1)
    call verify('put and get')

    call MPI_File_open(MPI_COMM_WORLD, ' data ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, e)
    call MPI_File_write_at_all(file, 80_MPI_OFFSET_KIND * rank, a(2, :, :), 20, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_sync(file, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_File_iread_at(file, 80_MPI_OFFSET_KIND * other, b(5, :, :), 20, MPI_INTEGER, requests(1), e)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    call check(file == MPI_FILE_NULL, 'a closed file')
    expected(5, :, :) = theirs(2, :, :)
    call verify('a file')
  end subroutine

  subroutine local_calls
    integer :: packed(2, 5), position
    position = 0
    call MPI_Pack(a(1, :, 1), 5, MPI_INTEGER, packed(1, :), 20, position, MPI_COMM_WORLD, e)
    position = 0
    call MPI_Unpack(packed(1, :), 20, position, b(2, :, 2), 5, MPI_INTEGER, MPI_COMM_WORLD, e)
    call MPI_Reduce_local(a(3, :, 3), b(2, :, 2), 5, MPI_INTEGER, MPI_SUM, e)
    expected(2, :, 2) = a(1, :, 1) + a(3, :, 3)
    call verify('packing and combining')
  end subroutine

  subroutine refusals
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Send(a(1, :, 1), 6, MPI_INTEGER, other, 0, MPI_COMM_WORLD, e)
    call refused('MPI_Send: buf is an array section of 20 bytes, and the call uses bytes 0..24')
    call MPI_Buffer_attach(a(1, :, 1), 20, e)
    call refused('MPI_Buffer_attach: buffer is an array section with gaps')
  end subroutine

  subroutine refused(why)
    character(len=*), intent(in) :: why
    character(len=MPI_MAX_ERROR_STRING) :: message
    integer :: code, class
    code = e
    call MPI_Error_class(code, class, e)
    call MPI_Error_string(code, message, i, e)
    call check(class == MPI_ERR_BUFFER .and. index(message, why) > 0, trim(message))
  end subroutine
end program

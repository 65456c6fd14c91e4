! Diffuses heat on a periodic plate, and keeps its state in a parallel HDF5 file.
!
!     mpiexec -n RANKS restart FILE STEPS
!
! If FILE exists the run goes on from it, on any number of ranks. The last line has the number of steps so far and a
! checksum of every bit of the field, neither of which depends on how the work was divided.
program restart
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use hdf5
  use mpi_f08
  implicit none
  integer, parameter :: PLATE(2) = [251, 190]
  real(real64), allocatable, asynchronous :: u(:, :)
  character(len=4096) :: path, argument
  type(MPI_Comm) :: grid
  integer :: rank, first(2), last(2), below(2), above(2), done, steps, status, i, j
  logical :: resumes

  call MPI_Init()
  call get_command_argument(1, path)
  call get_command_argument(2, argument)
  read (argument, *, iostat=status) steps
  if (status /= 0) error stop 'usage: restart FILE STEPS'
  call divide_plate
  call h5open_f(status)

  if (rank == 0) inquire (file=path, exist=resumes)
  call MPI_Bcast(resumes, 1, MPI_LOGICAL, 0, grid)
  if (resumes) then
    call transfer_state(writes=.false.)
  else
    done = 0
    do concurrent (i = first(1):last(1), j = first(2):last(2))
      u(i, j) = mod(i * i + 7 * i * j + j, 101)
    end do
  end if
  do i = 1, steps
    call advance
  end do
  call transfer_state(writes=.true.)
  call report

  call h5close_f(status)
  call MPI_Finalize()

contains

  ! Gives this rank a block of the plate, with a rim of ghost cells.
  subroutine divide_plate
    integer :: ranks, dims(2), coords(2), axis
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    dims = 0
    call MPI_Dims_create(ranks, 2, dims)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, dims, [.true., .true.], .true., grid)
    call MPI_Comm_rank(grid, rank)
    call MPI_Cart_coords(grid, rank, 2, coords)
    do axis = 1, 2
      call MPI_Cart_shift(grid, axis - 1, 1, below(axis), above(axis))
    end do
    first = PLATE * coords / dims + 1
    last = PLATE * (coords + 1) / dims
    allocate (u(first(1) - 1:last(1) + 1, first(2) - 1:last(2) + 1), source=0.0_real64)
  end subroutine

  ! The rows are sections with gaps, and travel as they are.
  subroutine advance
    type(MPI_Request) :: requests(8)
    associate (w => first(1), e => last(1), s => first(2), n => last(2))
      call MPI_Irecv(u(w - 1, s:n), n - s + 1, MPI_REAL8, below(1), 1, grid, requests(1))
      call MPI_Irecv(u(e + 1, s:n), n - s + 1, MPI_REAL8, above(1), 2, grid, requests(2))
      call MPI_Irecv(u(w:e, s - 1), e - w + 1, MPI_REAL8, below(2), 3, grid, requests(3))
      call MPI_Irecv(u(w:e, n + 1), e - w + 1, MPI_REAL8, above(2), 4, grid, requests(4))
      call MPI_Isend(u(e, s:n), n - s + 1, MPI_REAL8, above(1), 1, grid, requests(5))
      call MPI_Isend(u(w, s:n), n - s + 1, MPI_REAL8, below(1), 2, grid, requests(6))
      call MPI_Isend(u(w:e, n), e - w + 1, MPI_REAL8, above(2), 3, grid, requests(7))
      call MPI_Isend(u(w:e, s), e - w + 1, MPI_REAL8, below(2), 4, grid, requests(8))
      call MPI_Waitall(8, requests, MPI_STATUSES_IGNORE)
      u(w:e, s:n) = (u(w:e, s:n) + (u(w - 1:e - 1, s:n) + u(w + 1:e + 1, s:n)) &
                                 + (u(w:e, s - 1:n - 1) + u(w:e, s + 1:n + 1))) / 5
    end associate
    done = done + 1
  end subroutine

  ! Writes or reads the field collectively, and the number of steps with it.
  subroutine transfer_state(writes)
    logical, intent(in) :: writes
    integer(hid_t) :: access, collective, file, field, counter, scalar, in_file, in_memory
    integer(hsize_t) :: mine(2), held(2)
    mine = last - first + 1
    held = shape(u)
    call h5screate_f(H5S_SCALAR_F, scalar, status)
    call h5screate_simple_f(2, int(PLATE, hsize_t), in_file, status)
    call h5screate_simple_f(2, held, in_memory, status)
    call h5pcreate_f(H5P_FILE_ACCESS_F, access, status)
    call h5pset_fapl_mpio_f(access, grid%MPI_VAL, MPI_INFO_NULL%MPI_VAL, status)
    call h5pcreate_f(H5P_DATASET_XFER_F, collective, status)
    call h5pset_dxpl_mpio_f(collective, H5FD_MPIO_COLLECTIVE_F, status)
    if (writes) then
      call h5fcreate_f(trim(path), H5F_ACC_TRUNC_F, file, status, access_prp=access)
      call h5dcreate_f(file, 'temperature', H5T_NATIVE_DOUBLE, in_file, field, status)
      call h5acreate_f(field, 'steps', H5T_NATIVE_INTEGER, scalar, counter, status)
      call h5awrite_f(counter, H5T_NATIVE_INTEGER, done, held, status)
    else
      call h5fopen_f(trim(path), H5F_ACC_RDONLY_F, file, status, access_prp=access)
      call h5dopen_f(file, 'temperature', field, status)
      call h5aopen_f(field, 'steps', counter, status)
      call h5aread_f(counter, H5T_NATIVE_INTEGER, done, held, status)
    end if
    if (status /= 0) error stop 'cannot open the file'
    call h5sselect_hyperslab_f(in_file, H5S_SELECT_SET_F, int(first - 1, hsize_t), mine, status)
    call h5sselect_hyperslab_f(in_memory, H5S_SELECT_SET_F, [1_hsize_t, 1_hsize_t], mine, status)
    if (writes) then
      call h5dwrite_f(field, H5T_NATIVE_DOUBLE, u, held, status, in_memory, in_file, collective)
    else
      call h5dread_f(field, H5T_NATIVE_DOUBLE, u, held, status, in_memory, in_file, collective)
    end if
    if (status /= 0) error stop 'cannot write or read the field'
    call h5aclose_f(counter, status)
    call h5dclose_f(field, status)
    call h5sclose_f(scalar, status)
    call h5sclose_f(in_file, status)
    call h5sclose_f(in_memory, status)
    call h5pclose_f(collective, status)
    call h5pclose_f(access, status)
    call h5fclose_f(file, status)
    if (status /= 0) error stop 'cannot close the file'
  end subroutine

  subroutine report
    integer(int64), parameter :: PRIME = 2147483647
    integer(int64) :: checksum
    checksum = 0
    do j = first(2), last(2)
      do i = first(1), last(1)
        checksum = checksum + modulo(modulo(transfer(u(i, j), checksum), PRIME) * (i + PLATE(1) * j), PRIME)
      end do
    end do
    call MPI_Allreduce(MPI_IN_PLACE, checksum, 1, MPI_INTEGER8, MPI_SUM, grid)
    if (rank == 0) print '(a, i0, a, i0)', 'after ', done, ' steps the checksum is ', checksum
  end subroutine
end program

! Times a ping-pong of the faces of a cube on two ranks: as array sections, and copied by hand to a contiguous buffer.
! It builds with any MPI's mpifort, and prints microseconds one way, the best of several rounds.
program sections
  use mpi_f08
  implicit none
  integer, parameter :: N = 128, ROUNDS = 15
  real(8), allocatable :: cube(:, :, :)
  integer :: rank, ranks

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (ranks /= 2) error stop 'run this on two ranks'
  allocate (cube(0:N + 1, 0:N + 1, 0:N + 1))
  if (rank == 0) print '(a)', '| data | bytes | as a section | copied by hand |', '|---|---|---|---|'
  call compare('one number', cube(1:1, 1, 1:1), 500)
  call compare('a short row', cube(1, 1:8, 1:1), 500)
  call compare('a(1, :, :)', cube(1, 1:N, 1:N), 20)
  call compare('a(:, 1, :)', cube(1:N, 1, 1:N), 20)
  call compare('a(:, :, 1)', cube(1:N, 1:N, 1), 20)
  call MPI_Finalize()

contains

  subroutine compare(name, face, trips)
    character(len=*), intent(in) :: name
    real(8), intent(inout) :: face(:, :)
    integer, intent(in) :: trips
    real(8) :: packed(size(face, 1), size(face, 2)), best(2), start
    integer :: round, way, turn
    best = huge(best)
    do round = 1, ROUNDS
      do way = 1, 2
        face = merge(round, 0, rank == 0)
        call MPI_Barrier(MPI_COMM_WORLD)
        start = MPI_Wtime()
        do turn = 0, 2 * trips - 1
          if (way == 1) then
            call pass(face, mod(turn, 2))
          else
            if (rank == mod(turn, 2)) packed = face
            call pass(packed, mod(turn, 2))
            if (rank /= mod(turn, 2)) face = packed
          end if
        end do
        best(way) = min(best(way), (MPI_Wtime() - start) / (2 * trips) * 1d6)
        if (any(nint(face) /= round)) error stop 'wrong data'
      end do
    end do
    if (rank == 0) print '("| ", a, " | ", i0, 2(" | ", f8.2), " |")', name, 8 * size(face), best
  end subroutine

  subroutine pass(data, sender)
    real(8), intent(inout) :: data(:, :)
    integer, intent(in) :: sender
    if (rank == sender) then
      call MPI_Send(data, size(data), MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD)
    else
      call MPI_Recv(data, size(data), MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end if
  end subroutine
end program

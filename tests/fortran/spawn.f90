! Starts copies of itself with arguments, and hears from each what it was given.
program spawn
  use mpi_f08
  implicit none
  character(len=1000) :: self
  character(len=12) :: argvs(2, 3), given(2), heard(2, 2)
  type(MPI_Comm) :: parent, children
  integer :: codes(2)

  call MPI_Init()
  call MPI_Comm_get_parent(parent)
  call get_command_argument(0, self)
  if (parent /= MPI_COMM_NULL) then
    call get_command_argument(1, given(1))
    call get_command_argument(2, given(2))
    call MPI_Gather(given, 24, MPI_CHARACTER, heard, 0, MPI_CHARACTER, 0, parent)
    call MPI_Comm_disconnect(parent)
  else
    argvs(1, :) = [character(len=12) :: ' a b', 'c', ' ']
    argvs(2, :) = [character(len=12) :: 'd', ' ', 'unread']
    call MPI_Comm_spawn_multiple(2, [self, self], argvs, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_SELF, &
                                 children, codes)
    call listen
    call check(all(heard(:, 1) == ['a b', 'c  ']) .and. all(heard(:, 2) == ['d', ' ']), 'rows of arguments')
    call check(all(codes == MPI_SUCCESS), 'codes')
    call MPI_Comm_spawn(self, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, MPI_ERRCODES_IGNORE)
    call listen
    call check(all(heard == ' '), 'no arguments')
    print '(a)', 'ok'
  end if
  call MPI_Finalize()

contains

  subroutine listen
    call MPI_Gather(given, 0, MPI_CHARACTER, heard, 24, MPI_CHARACTER, MPI_ROOT, children)
    call MPI_Comm_disconnect(children)
  end subroutine
end program

! Ends the job if a condition does not hold. It uses no module, so that every program can link it.
subroutine check(holds, what)
  implicit none
  logical, intent(in) :: holds
  character(len=*), intent(in) :: what
  if (.not. holds) error stop 'failed: ' // what
end subroutine

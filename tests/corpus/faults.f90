! An MPI program with one planted hang or crash: faults CASE SECONDS.
!
! The fault is in rank 1. The line that rankwise must name for a case ends with a comment that
! names the case. Compile it with -fcheck=bounds.
program faults
  use mpi
  implicit none
  character(len=32) :: planted, text
  integer :: rank, error, seconds
  double precision :: cells(10), total, start
  double precision, pointer, volatile :: nowhere => null()

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call get_command_argument(1, planted)
  call get_command_argument(2, text)
  read (text, *) seconds
  cells = 1
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call compute_for(0.3d0)

  if (rank == 1) then
    select case (planted)
    case ('deadlock')
      call MPI_Recv(total, 1, MPI_DOUBLE_PRECISION, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)  ! deadlock
    case ('mismatch')
      call MPI_Barrier(MPI_COMM_WORLD, error)  ! mismatch
    case ('serial')
      call compute_for(dble(seconds))
    case ('segfault')
      nowhere = 1  ! segfault
    case ('bounds')
      cells(10 + seconds) = 0  ! bounds
    case ('missing_file')
      open (10, file='mesh.dat', status='old')  ! missing_file
    case ('abort')
      call MPI_Abort(MPI_COMM_WORLD, 3, error)  ! abort
    case ('error_stop')
      error stop 'the density is negative'  ! error_stop
    end select
  end if
  call MPI_Allreduce(cells(1), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)  ! others
  call MPI_Finalize(error)

contains

  subroutine compute_for(length)
    double precision, intent(in) :: length
    integer :: i
    start = MPI_Wtime()
    do while (MPI_Wtime() - start < length)
      do i = 1, 1000000
        cells(1) = cells(1) + 1d0 / i
      end do
    end do
  end subroutine
end program

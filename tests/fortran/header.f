!     mpif.h, in fixed form, as old programs use it.
      program header
      implicit none
      include 'mpif.h'
      integer rank, ierr
      double precision before
      call mpi_init(ierr)
      call check(ierr .eq. MPI_SUCCESS, 'init')
      call mpi_comm_rank(MPI_COMM_WORLD, rank, ierr)
      before = mpi_wtime()
      call special(rank)
      call indices(rank)
      call strings
      call old_types(rank)
      call old_attributes
      call callbacks(rank)
      call check(pmpi_wtime() .gt. before, 'time')
      call mpi_finalize(ierr)
      if (rank .eq. 0) print '(a)', 'ok'
      end

      subroutine special(rank)
      implicit none
      include 'mpif.h'
      integer rank, ierr, n, graph, lone, room(100), inn, out
      integer(kind=MPI_ADDRESS_KIND) at
      volatile n
      logical weighted
      n = rank + 1
      call mpi_allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, ierr)
      call check(n .eq. 3, 'in place')
      call mpi_get_address(n, at, ierr)
      call mpi_type_create_hindexed(1, [1], [at], MPI_INTEGER, lone,
     &                              ierr)
      call mpi_type_commit(lone, ierr)
      call mpi_sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 0,
     &                  MPI_BOTTOM, 1, lone, 1 - rank, 0,
     &                  MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
      call check(n .eq. 1 - rank, 'bottom')
      call check(all(MPI_STATUS_IGNORE .eq. 0), 'status ignored')
      call mpi_dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank],
     &     MPI_UNWEIGHTED, 1, [1 - rank], MPI_UNWEIGHTED, MPI_INFO_NULL,
     &     .false., graph, ierr)
      call mpi_dist_graph_neighbors_count(graph, inn, out, weighted,
     &                                    ierr)
      call check(.not. weighted, 'unweighted')
      call mpi_buffer_attach(room, 400, ierr)
      out = 7
      call mpi_buffer_detach(out, n, ierr)
      call check(n .eq. 400 .and. out .eq. 7, 'detach')
      end

      subroutine indices(rank)
      implicit none
      include 'mpif.h'
      integer rank, ierr, got, which, n, requests(3), list(3)
      integer status(MPI_STATUS_SIZE)
      requests = MPI_REQUEST_NULL
      call mpi_irecv(got, 1, MPI_INTEGER, 1 - rank, 5, MPI_COMM_WORLD,
     &               requests(3), ierr)
      call mpi_send(rank, 1, MPI_INTEGER, 1 - rank, 5, MPI_COMM_WORLD,
     &              ierr)
      call mpi_waitany(3, requests, which, status, ierr)
      call check(which .eq. 3 .and. status(MPI_TAG) .eq. 5, 'waitany')
      call check(status(MPI_SOURCE) .eq. 1 - rank, 'source')
      call mpi_waitany(3, requests, which, status, ierr)
      call check(which .eq. MPI_UNDEFINED, 'none to wait for')
      call mpi_ibarrier(MPI_COMM_WORLD, requests(2), ierr)
      call mpi_waitsome(3, requests, n, list, MPI_STATUSES_IGNORE, ierr)
      call check(n .eq. 1 .and. list(1) .eq. 2, 'waitsome')
      end

      subroutine strings
      implicit none
      include 'mpif.h'
      integer info, n, ierr
      character(len=MPI_MAX_OBJECT_NAME) name
      character(len=8) value
      logical found
      call mpi_comm_set_name(MPI_COMM_WORLD, ' a b  ', ierr)
      call mpi_comm_get_name(MPI_COMM_WORLD, name, n, ierr)
      call check(name .eq. ' a b' .and. n .eq. 4, 'name')
      call mpi_info_create(info, ierr)
      call mpi_info_set(info, '  key ', ' value  ', ierr)
      value = 'unmoved'
      call mpi_info_get(info, 'other', 8, value, found, ierr)
      call check(.not. found .and. value .eq. 'unmoved', 'absent key')
      n = 0
      call mpi_info_get_string(info, 'key', n, value, found, ierr)
      call check(n .eq. 5 .and. value .eq. 'unmoved', 'only the length')
      n = 3
      call mpi_info_get_string(info, 'key', n, value, found, ierr)
      call check(n .eq. 5 .and. value .eq. 'val', 'a cut value')
      call mpi_info_get(info, 'key', 8, value(1:2), found, ierr)
      call check(found .and. value .eq. 'val', 'no overrun')
      end

      subroutine old_types(rank)
      implicit none
      include 'mpif.h'
      integer rank, ierr, a(6), at(2), pair, extent
      a = rank
      call mpi_address(a(2), at(1), ierr)
      call mpi_address(a(5), at(2), ierr)
      call mpi_type_hindexed(2, [1, 1], at - at(1), MPI_INTEGER, pair,
     &                       ierr)
      call mpi_type_extent(pair, extent, ierr)
      call check(extent .eq. 16, 'extent')
      call mpi_type_commit(pair, ierr)
      call mpi_bcast(a(2), 1, pair, 0, MPI_COMM_WORLD, ierr)
      call check(all(a .eq. rank * [1, 0, 1, 1, 0, 1]), 'hindexed')
      end

      subroutine old_attributes
      implicit none
      include 'mpif.h'
      integer key, copy, n(2), ierr
      logical found
      call mpi_keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &                       ierr)
      call mpi_attr_put(MPI_COMM_WORLD, key, -9, ierr)
      call mpi_comm_dup(MPI_COMM_WORLD, copy, ierr)
      n = 0
      call mpi_attr_get(copy, key, n(1), found, ierr)
      call check(found .and. all(n .eq. [-9, 0]), 'a copied attribute')
      call mpi_attr_get(MPI_COMM_WORLD, MPI_TAG_UB, n(1), found, ierr)
      call check(found .and. n(1) .eq. huge(n), 'the greatest tag')
      end

      subroutine callbacks(rank)
      implicit none
      include 'mpif.h'
      external digits, note
      integer rank, op, handler, n, ierr, heard(2)
      common /errors/ heard
      call mpi_op_create(digits, .false., op, ierr)
      call mpi_allreduce(rank + 1, n, 1, MPI_INTEGER, op,
     &                   MPI_COMM_WORLD, ierr)
      call check(n .eq. 12, 'an operation')
      call mpi_comm_create_errhandler(note, handler, ierr)
      call mpi_comm_set_errhandler(MPI_COMM_WORLD, handler, ierr)
      call mpi_send(n, -1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierr)
      call check(all(heard .eq. [MPI_COMM_WORLD, ierr]), 'a handler')
      call check(ierr .ne. MPI_SUCCESS, 'an error')
      end

      subroutine digits(left, right, n, datatype)
      implicit none
      include 'mpif.h'
      integer n, left(n), right(n), datatype
      call check(datatype .eq. MPI_INTEGER, 'the type of an operation')
      right = 10 * left + right
      end

      subroutine note(comm, code)
      implicit none
      integer comm, code, heard(2)
      common /errors/ heard
      heard = [comm, code]
      end

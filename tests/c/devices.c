/* Device memory in messages, collectives, windows and the rest. The host faults if it touches such an address. */
#include "check.h"
#include <pthread.h>

#include "shapes.h"
#include "devices.h"

enum { HOST, DEVICE };
#define WORLD MPI_COMM_WORLD

/* Inline, eager, and of several chunks. */
static const int sides[] = {1, 30, 250};

CASE(messages_go_between_any_shapes_and_places, 2) {
    for (int kind = 0; kind < KINDS; kind++)
        for (int at = 0; at < 3; at++)
            for (int places = 1; places < 4; places++) {
                int on_device = places >> rank & 1;
                struct shape shape = shape_of(rank ? (kind + places) % KINDS : kind, sides[at]);
                int *data = placed_new(on_device, &shape, rank ? 0 : 5, rank ? 0 : 3);
                if (rank == 0) MPI_Send(data, 1, shape.type, 1, 0, WORLD);
                else MPI_Recv(data, 1, shape.type, 0, 0, WORLD, MPI_STATUS_IGNORE);
                CHECK_PLACED(on_device, &shape, data, 5, 3);
                shape_free(&shape);
            }
}

CASE(short_truncated_and_unexpected_messages_leave_the_rest_alone, 2) {
    enum { ROOM = 700000 };
    const int counts[] = {0, 3, 20000, 500000, ROOM + 50000};
    int *host = malloc(2 * ROOM * sizeof(int));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 10; round++) {
        int count = counts[round / 2], kept = count < ROOM ? count : ROOM;
        for (int i = 0; i < 2 * ROOM; i++) host[i] = rank ? -1 : i + round;
        int *data = device_copy_of(host, 2 * ROOM * sizeof(int));
        if (rank == 0) {
            CHECK_EQ(MPI_Send(data, count, MPI_INT, 1, 0, WORLD), MPI_SUCCESS);
        } else {
            if (round % 2) MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_CLASS(MPI_Recv(data + 4, ROOM, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE),
                        count > ROOM ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            device_get(host, data, 2 * ROOM * sizeof(int));
            for (int i = -4; i < 2 * ROOM - 4; i++) CHECK_EQ(host[i + 4], i >= 0 && i < kept ? i + round : -1);
        }
        device_free(data);
    }
}

CASE(many_persistent_messages_carry_what_the_buffers_hold_each_time, 1, 3) {
    enum { MANY = 12 };
    struct shape shape = shape_of(FINE, 120);
    int *out[MANY], *in[MANY], *host = shape_new(&shape, 0, 0), left = (rank + size - 1) % size;
    MPI_Request requests[2 * MANY];
    for (int i = 0; i < MANY; i++) {
        out[i] = placed_new(DEVICE, &shape, 0, 0), in[i] = placed_new(DEVICE, &shape, 0, 0);
        MPI_Recv_init(in[i], 1, shape.type, left, i, WORLD, &requests[i]);
        MPI_Send_init(out[i], 1, shape.type, (rank + 1) % size, i, WORLD, &requests[MANY + i]);
    }
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < MANY; i++) device_put(out[i], shape_fill(&shape, host, 100 * rank + i, round), 4 * shape.span);
        MPI_Startall(2 * MANY, requests);
        MPI_Waitall(2 * MANY, requests, (MPI_Status[2 * MANY]){0});
        for (int i = 0; i < MANY; i++) {
            device_get(host, in[i], 4 * shape.span);
            CHECK_SHAPE(&shape, host, 100 * left + i, round);
        }
    }
    for (int i = 0; i < 2 * MANY; i++) MPI_Request_free(&requests[i]);
}

static void add_ints(void *left, void *right, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) ((int *)right)[i] += ((int *)left)[i];
}

CASE(collectives_take_device_memory_on_some_ranks_or_all, 3) {
    MPI_Op mine;
    MPI_Op_create(add_ints, 1, &mine);
    for (int round = 0; round < 6; round++) {
        int on_device = round % 2 || rank != 1;
        struct shape fine = shape_of(FINE, sides[round / 2]), dense = shape_of(DENSE, sides[round / 2]);
        int n = dense.count, *data = placed_new(on_device, &fine, rank ? 0 : 7, rank ? 0 : 2);
        MPI_Bcast(data, 1, fine.type, 0, WORLD);
        MPI_Allreduce(MPI_IN_PLACE, data, 1, fine.type, MPI_SUM, WORLD);
        CHECK_PLACED(on_device, &fine, data, 21, 6);

        int *own = placed_new(on_device, &dense, rank * (n / 3), 1), *all = placed_new(on_device, &dense, 0, 0);
        MPI_Request request;
        MPI_Iallgather(own, n / 3, MPI_INT, all, n / 3, MPI_INT, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Alltoall(all, n / 3, MPI_INT, own, n / 3, MPI_INT, WORLD);
        MPI_Allgather(own + n / 3, n / 3, MPI_INT, all, n / 3, MPI_INT, WORLD);
        MPI_Scan(all, own, n, MPI_INT, mine, WORLD);
        CHECK_PLACED(on_device, &dense, all, 0, 1);
        CHECK_PLACED(on_device, &dense, own, 0, rank + 1);
    }
    MPI_Op_free(&mine);
}

CASE(windows_over_device_memory_are_read_written_and_combined, 1, 2) {
    for (int round = 0; round < 6; round++) {
        int origin_on_device = round % 2, other = size - 1 - rank;
        struct shape near = shape_of(COARSE, sides[round / 2]), far = shape_of(FINE, sides[round / 2]);
        int *part = placed_new(DEVICE, &far, 0, 0), *mine = placed_new(origin_on_device, &near, rank, 2);
        int *got = placed_new(origin_on_device, &near, 0, 0), *old = placed_new(origin_on_device, &near, 0, 0);
        int swapped[2] = {0}, values[] = {-5, 3 * rank, 9};
        MPI_Win win;
        MPI_Win_create(part, 4 * far.span, 4, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, win);
        MPI_Put(mine, 1, near.type, other, 0, 1, far.type, win);
        MPI_Win_flush(other, win);
        MPI_Accumulate(mine, 1, near.type, other, 0, 1, far.type, MPI_SUM, win);
        MPI_Get_accumulate(mine, 1, near.type, old, 1, near.type, other, 0, 1, far.type, MPI_SUM, win);
        MPI_Compare_and_swap(&values[0], &values[1], &swapped[0], MPI_INT, other, 0, win);
        MPI_Fetch_and_op(&values[1], &swapped[1], MPI_INT, other, 0, MPI_REPLACE, win);
        MPI_Win_flush(other, win);
        MPI_Get(got, 1, near.type, other, 0, 1, far.type, win);
        MPI_Win_unlock(other, win);
        MPI_Win_free(&win);
        CHECK(swapped[0] == 3 * rank && swapped[1] == -5);
        CHECK_PLACED(origin_on_device, &near, old, 2 * rank, 4);
        CHECK_PLACED(origin_on_device, &near, got, 3 * rank, 6);
        CHECK_PLACED(DEVICE, &far, part, 3 * other, 6);
    }
}

CASE(an_allocated_window_takes_an_origin_on_a_device, 2) {
    struct shape near = shape_of(FINE, 100), far = shape_of(COARSE, 100);
    int *part, *mine = placed_new(DEVICE, &near, rank, 1), *got = placed_new(DEVICE, &near, 0, 0);
    MPI_Win win;
    MPI_Win_allocate(4 * far.span, 4, MPI_INFO_NULL, WORLD, &part, &win);
    shape_fill(&far, part, 0, 0);
    MPI_Win_fence(0, win);
    MPI_Put(mine, 1, near.type, 1 - rank, 0, 1, far.type, win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(mine, 1, near.type, got, 1, near.type, 1 - rank, 0, 1, far.type, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK_SHAPE(&far, part, 2 * (1 - rank), 2);
    CHECK_PLACED(DEVICE, &near, got, rank, 1);
    MPI_Win_free(&win);
}

CASE(local_calls_and_files_take_device_memory, 1) {
    struct shape fine = shape_of(FINE, 30), coarse = shape_of(COARSE, 30);
    int bytes = 4 * fine.count, *data = placed_new(DEVICE, &fine, 1, 1), *packed = device_alloc(bytes);
    for (int way = 0; way < 3; way++) {
        int *back = placed_new(DEVICE, &coarse, 0, 0), position[2] = {0};
        MPI_Aint place[2] = {0};
        MPI_File file;
        char name[64];
        if (way == 0) {
            MPI_Pack(data, 1, fine.type, packed, bytes, &position[0], WORLD);
            MPI_Unpack(packed, bytes, &position[1], back, 1, coarse.type, WORLD);
        } else if (way == 1) {
            MPI_Pack_external("external32", data, 1, fine.type, packed, bytes, &place[0]);
            MPI_Unpack_external("external32", packed, bytes, &place[1], back, 1, coarse.type);
        } else {
            snprintf(name, sizeof name, P_tmpdir "/striate-devices-%d", getpid());
            CHECK_EQ(MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file), 0);
            CHECK_EQ(MPI_File_write_at_all(file, 0, data, 1, fine.type, MPI_STATUS_IGNORE), 0);
            CHECK_EQ(MPI_File_read_at(file, 0, back, 1, coarse.type, MPI_STATUS_IGNORE), 0);
            MPI_File_close(&file);
        }
        CHECK_PLACED(DEVICE, &coarse, back, 1, 1);
    }
    for (int places = 1; places < 4; places++) {
        int *left = placed_new(places & 1, &fine, 2, 1), *right = placed_new(places >> 1, &fine, 3, 4);
        MPI_Reduce_local(left, right, 1, fine.type, MPI_SUM);
        CHECK_PLACED(places >> 1, &fine, right, 5, 5);
    }
}

CASE(a_plan_transposes_between_devices, 2) {
    enum { N = 64 };
    int host[N * N / 2];
    for (int i = 0; i < N * N / 2; i++) host[i] = rank * N * N / 2 + i;
    int *from = device_copy_of(host, sizeof host), *to = device_alloc(sizeof host);
    striate_axis rows = {N, 0, 2, 0, 0, 1, N, rank, N}, columns = {N, 0, 1, 0, 0, 1, N, 0, 1};
    striate_plan plan;
    striate_plan_create(2, (striate_axis[]){rows, columns}, (striate_axis[]){columns, rows}, MPI_INT, WORLD, &plan);
    striate_plan_execute(plan, from, to);
    striate_plan_free(&plan);
    device_get(host, to, sizeof host);
    for (int i = 0; i < N * N / 2; i++) CHECK_EQ(host[i], i % N * N + rank * N / 2 + i / N);
}

CASE(data_that_leaves_its_buffer_is_refused, 1) {
    struct shape shape = shape_of(FINE, 10);
    int *data = placed_new(DEVICE, &shape, 0, 1), length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Send(data, shape.span + 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Recv(data - 1, 1, shape.type, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_BUFFER);
    MPI_Error_string(MPI_Send(data + 1, 1, shape.type, 0, 0, WORLD), text, &length);
    CHECK(strstr(text, "buf leaves its device's memory") && strstr(text, "4..7196") && strstr(text, "7192 bytes"));
}

CASE(the_library_follows_another_queue_when_told_to, 1) {
    int old[64] = {0}, new[64] = {1, 2, 3}, got[64], *data = device_copy_of(old, sizeof old);
    CHECK_EQ(striate_device_follow(data + 5, device_start_put(data, new, sizeof new)), MPI_SUCCESS);
    MPI_Sendrecv(data, 64, MPI_INT, 0, 0, got, 64, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_BYTES(got, new, sizeof new);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(striate_device_follow(got, NULL), MPI_ERR_BUFFER);
}

#ifdef ON_CUDA
CASE(the_library_says_that_it_takes_cuda_memory, 1) {
    int is_supported = 0;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &is_supported);
    CHECK(is_supported && MPIX_Query_cuda_support() && !MPIX_Query_hip_support());
    MPI_Barrier(WORLD);
    MPI_Bcast(&is_supported, 1, MPI_INT, 0, WORLD);
    CHECK(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

/* Only the stand-in counts. */
CASE(a_long_message_takes_a_launch_for_each_chunk_and_stays_on_the_devices, 2) {
    struct shape shape = shape_of(FINE, 700);
    int *data = placed_new(DEVICE, &shape, 0, !rank);
    size_t *launches = driver_symbol("stand_in_launches"), *to_host = driver_symbol("stand_in_bytes_to_host");
    if (rank == 0) MPI_Send(data, 1, shape.type, 1, 0, WORLD);
    else MPI_Recv(data, 1, shape.type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (launches) CHECK(*launches > 1 && *launches <= 12);
    if (to_host) CHECK_EQ(*to_host, rank == 0 && getenv("STRIATE_TEST_NO_IPC") ? 4 * shape.count : 0);
    CHECK_PLACED(DEVICE, &shape, data, 0, 1);
}
#else
CASE(a_launch_is_checked_and_cut_down_to_what_fits, 1) {
    const char *source = "__kernel void scale(__global float *x) { x[get_global_id(0)] *= 2; }";
    device_open();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "scale", NULL);
    striate_launch launch = {.groups = {1, 1, 1}, .group = {1 << 20}, .local_bytes = 1 << 30};
    const char *said[] = {"`scale` asks for groups of 1048576 x 1 x 1", "1073741824 bytes of local memory", ""};
    for (int round = 0, fits; round < 3; round++) {
        char text[400];
        CHECK_EQ(striate_opencl_check_launch(queue, kernel, &launch, &fits, text, sizeof text), MPI_SUCCESS);
        CHECK(fits == (round == 2) && strstr(text, said[round]) && (*text == 0) == fits);
    }
    CHECK(launch.groups[0] > 1 && launch.groups[0] * launch.group[0] >= 1 << 20);
}

CASE(a_buffer_over_misaligned_host_memory_is_packed_and_unsuitable_ones_are_refused, 1) {
    _Alignas(16) int host[1 + 64], got[32];
    void *address;
    MPI_Datatype halves;
    device_open();
    for (int i = 0; i < 65; i++) host[i] = i - 1;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64 * 4, host + 1, NULL);
    CHECK_EQ(striate_opencl_attach(queue, buffer, &address), MPI_SUCCESS);
    MPI_Type_vector(8, 4, 8, MPI_INT, &halves), MPI_Type_commit(&halves);
    MPI_Sendrecv(address, 1, halves, 0, 0, got, 32, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 32; i++) CHECK_EQ(got[i], i / 4 * 8 + i % 4);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(striate_opencl_attach(queue, clCreateBuffer(context, CL_MEM_READ_ONLY, 4, NULL, NULL), &address), MPI_ERR_ARG);
    CHECK_CLASS(striate_opencl_attach(NULL, buffer, &address), MPI_ERR_ARG);
    CHECK_CLASS(striate_opencl_detach(got), MPI_ERR_BASE);
}
#endif

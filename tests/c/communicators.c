/* Groups, and the making, comparing and freeing of communicators. */
#include "check.h"
#include "errors.h"

#define INTS(...) ((int[]){__VA_ARGS__})

static MPI_Group group_of(MPI_Comm comm) {
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    return group;
}

static void check_members(MPI_Group group, int count, const int *wanted) {
    int members, in_world[8];
    MPI_Group_size(group, &members);
    CHECK_EQ(members, count);
    MPI_Group_translate_ranks(group, count, INTS(0, 1, 2, 3, 4, 5, 6, 7), group_of(MPI_COMM_WORLD), in_world);
    CHECK_BYTES(in_world, wanted, count * sizeof(int));
}

static int sum_of_world_ranks(MPI_Comm comm) {
    int sum = -1;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static int likeness(MPI_Comm left, MPI_Comm right) {
    int result;
    MPI_Comm_compare(left, right, &result);
    return result;
}

CASE(groups_are_ordered_sets, 5) {
    MPI_Group world = group_of(MPI_COMM_WORLD), some, odd, made;
    int result, translated[3];
    MPI_Group_incl(world, 3, INTS(4, 1, 2), &some);
    MPI_Group_range_excl(world, 1, (int[][3]){{4, 0, -2}}, &odd);
    check_members(odd, 2, INTS(1, 3));
    MPI_Group_union(some, odd, &made), check_members(made, 4, INTS(4, 1, 2, 3));
    MPI_Group_intersection(some, odd, &made), check_members(made, 1, INTS(1));
    MPI_Group_difference(some, odd, &made), check_members(made, 2, INTS(4, 2));
    MPI_Group_excl(some, 1, INTS(0), &made), check_members(made, 2, INTS(1, 2));
    MPI_Group_range_incl(world, 2, (int[][3]){{1, 2, 1}, {4, 4, 9}}, &made), check_members(made, 3, INTS(1, 2, 4));
    MPI_Group_compare(made, some, &result);
    CHECK_EQ(result, MPI_SIMILAR);
    MPI_Group_translate_ranks(world, 3, INTS(3, 0, MPI_PROC_NULL), odd, translated);
    CHECK_BYTES(translated, INTS(1, MPI_UNDEFINED, MPI_PROC_NULL), sizeof translated);
    MPI_Group_rank(odd, &result);
    CHECK_EQ(result, rank % 2 ? rank / 2 : MPI_UNDEFINED);
    MPI_Group_difference(odd, world, &made);
    CHECK_EQ(made, MPI_GROUP_EMPTY);
    MPI_Group_free(&made);
    CHECK_EQ(made, MPI_GROUP_NULL);
}

CASE(bad_ranks_for_a_group_are_refused, 2) {
    MPI_Group world = group_of(MPI_COMM_WORLD), made;
    return_errors();
    CHECK_ERROR(MPI_Group_incl(world, 2, INTS(0, 2), &made), MPI_ERR_RANK, "MPI_Group_incl: ranks[1] = 2");
    CHECK_ERROR(MPI_Group_excl(world, 2, INTS(1, 1), &made), MPI_ERR_RANK, "ranks[1] = 1 names a rank twice");
    CHECK_ERROR(MPI_Group_incl(world, -1, NULL, &made), MPI_ERR_ARG, "n = -1");
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 1, 0}}, &made), MPI_ERR_ARG, "ranges[0] = [0, 1, 0]");
    CHECK_ERROR(MPI_Group_size(MPI_GROUP_NULL, &size), MPI_ERR_GROUP, "group = MPI_GROUP_NULL");
}

CASE(a_duplicate_keeps_its_messages_apart, 2) {
    MPI_Comm copies[2];
    MPI_Request requests[2];
    int got[2];
    MPI_Comm_dup(MPI_COMM_WORLD, &copies[0]);
    MPI_Comm_idup(MPI_COMM_WORLD, &copies[1], &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    CHECK(likeness(copies[0], copies[0]) == MPI_IDENT && likeness(copies[0], copies[1]) == MPI_CONGRUENT);
    for (int i = 0; i < 2; i++) MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], &requests[i]);
    for (int i = 1; i >= 0; i--) MPI_Send(&i, 1, MPI_INT, 1 - rank, 0, copies[i]);
    MPI_Comm_free(&copies[0]), MPI_Comm_free(&copies[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(got[0] == 0 && got[1] == 1 && copies[0] == MPI_COMM_NULL);
}

CASE(split_orders_by_key_then_rank, 5) {
    MPI_Comm part, reversed, host;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 3 ? MPI_UNDEFINED : rank % 2, rank == 0, &part);
    if (rank == 3) CHECK_EQ(part, MPI_COMM_NULL);
    else if (rank == 1) check_members(group_of(part), 1, INTS(1));
    else check_members(group_of(part), 3, INTS(2, 4, 0));
    if (rank != 3) CHECK_EQ(sum_of_world_ranks(part), rank == 1 ? 1 : 6);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    CHECK_EQ(likeness(reversed, MPI_COMM_WORLD), MPI_SIMILAR);
    MPI_Comm_split_type(reversed, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    CHECK_EQ(likeness(host, reversed), MPI_CONGRUENT);
}

CASE(create_takes_disjoint_groups_and_create_group_only_members, 4) {
    MPI_Group half;
    MPI_Comm made;
    MPI_Group_incl(group_of(MPI_COMM_WORLD), 2, rank % 2 ? INTS(3, 1) : INTS(0, 2), &half);
    MPI_Comm_create(MPI_COMM_WORLD, half, &made);
    CHECK_EQ(sum_of_world_ranks(made), rank % 2 ? 4 : 2);
    MPI_Comm_create(MPI_COMM_WORLD, rank % 2 ? half : MPI_GROUP_EMPTY, &made);
    CHECK_EQ(made == MPI_COMM_NULL, rank % 2 == 0);
    for (int round = 0; round < 3 && rank % 2; round++) {
        MPI_Comm_create_group(MPI_COMM_WORLD, half, 5, &made);
        check_members(group_of(made), 2, INTS(3, 1));
        CHECK_EQ(sum_of_world_ranks(made), 4);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &made);
    CHECK_EQ(sum_of_world_ranks(made), 6);
}

CASE(intercommunicators_join_split_and_merge, 5) {
    MPI_Comm side, inter, copy, pair, merged;
    MPI_Group remote;
    int odd = rank % 2, flag, remote_size;
    MPI_Comm_split(MPI_COMM_WORLD, odd, 0, &side);
    MPI_Intercomm_create(side, 1, MPI_COMM_WORLD, odd ? 2 : 3, 9, &inter);
    MPI_Comm_test_inter(inter, &flag), MPI_Comm_remote_size(inter, &remote_size);
    CHECK(flag && remote_size == (odd ? 3 : 2));
    MPI_Comm_dup(inter, &copy);
    CHECK_EQ(likeness(copy, inter), MPI_CONGRUENT);
    CHECK_EQ(sum_of_world_ranks(copy), odd ? 6 : 4);

    MPI_Comm_split(inter, rank / 2, 0, &pair);
    if (rank == 4) CHECK_EQ(pair, MPI_COMM_NULL);
    else CHECK_EQ(sum_of_world_ranks(pair), rank ^ 1);

    MPI_Group_incl(group_of(inter), 1, INTS(1), &remote);
    MPI_Comm_create(inter, remote, &pair);
    if (rank / 2 != 1) CHECK_EQ(pair, MPI_COMM_NULL);
    else MPI_Comm_remote_group(pair, &remote), check_members(remote, 1, INTS(rank ^ 1));

    MPI_Intercomm_merge(inter, !odd, &merged);
    check_members(group_of(merged), 5, INTS(1, 3, 0, 2, 4));
    MPI_Intercomm_merge(inter, 1, &merged);
    CHECK_EQ(sum_of_world_ranks(merged), 10);
}

CASE(two_groups_make_an_intercommunicator_without_a_parent, 3) {
    MPI_Group sides[2];
    MPI_Comm inter;
    int odd = rank % 2;
    MPI_Group_incl(group_of(MPI_COMM_WORLD), 2, INTS(2, 0), &sides[0]);
    MPI_Group_incl(group_of(MPI_COMM_WORLD), 1, INTS(1), &sides[1]);
    MPI_Intercomm_create_from_groups(sides[odd], !odd, sides[!odd], odd, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                     &inter);
    CHECK_EQ(sum_of_world_ranks(inter), odd ? 2 : 1);
    MPI_Comm_disconnect(&inter);
    CHECK_EQ(inter, MPI_COMM_NULL);
}

CASE(bad_arguments_for_a_communicator_are_refused, 2) {
    MPI_Comm world = MPI_COMM_WORLD, made;
    return_errors();
    CHECK_ERROR(MPI_Comm_free(&world), MPI_ERR_COMM, "MPI_Comm_free: comm = 0x44000000 is predefined");
    CHECK_ERROR(MPI_Comm_split(world, -2, 0, &made), MPI_ERR_ARG, "color = -2");
    CHECK_ERROR(MPI_Comm_remote_size(world, &size), MPI_ERR_COMM, "is not an intercommunicator");
    CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, group_of(world), &made), MPI_ERR_GROUP, "outside the communicator");
    CHECK_ERROR(MPI_Intercomm_create(world, 2, world, 0, 0, &made), MPI_ERR_RANK, "local_leader = 2");
}

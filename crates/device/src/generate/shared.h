/* Divides *p by count, and gives the remainder. With inverse = (2^64 - 1) / count the estimate is at most one short. */
FUNCTION u64 divide(u64 *p, u64 count, u64 inverse) {
    u64 quotient = HIGH_PRODUCT(*p, inverse), rest = *p - quotient * count;
    *p = quotient + (rest >= count ? 1 : 0);
    return rest >= count ? rest - count : rest;
}

/* Adds the offset of byte p of a tree's stream to *at, and gives the bytes from there to the end of its run. */
FUNCTION u64 descend(GLOBAL const i64 *tree, u64 p, i64 *at) {
    u64 left = 0;
    for (i64 index = 1; index != 0;) {
        GLOBAL const i64 *node = tree + index;
        i64 members = node[0];
        if (members == 0) {
            u64 turn = p / (u64)node[1];
            p -= turn * (u64)node[1];
            left = (u64)node[1] - p;
            *at += (i64)turn * node[2];
            index = node[3];
        } else {
            i64 low = 0, high = members;
            while (high - low > 1) {
                i64 middle = (low + high) >> 1;
                if ((u64)node[1 + middle] <= p) low = middle; else high = middle;
            }
            left = (u64)node[2 + low] - p;
            p -= (u64)node[1 + low];
            *at += node[2 + members + low];
            index = node[2 + 2 * members + low];
        }
    }
    *at += (i64)p;
    return left;
}

FUNCTION u64 least(u64 one, u64 other) { return one < other ? one : other; }

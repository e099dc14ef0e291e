// y = A x for a sparse A. `starts` has each row's first entry, and then their number.

// Rows of equal length. ELLPACK stores every row's first entry, then every row's second, and so on.
KERNEL void make_up(GLOBAL u32 *starts, GLOBAL u32 *columns, u32 rows, u32 width, u32 side, u64 key, u32 is_ellpack) {
    const u64 entry = thread_index();
    if (entry <= rows) starts[entry] = (u32)entry * width;
    if (entry >= (u64)rows * width) return;
    const u32 row = is_ellpack ? (u32)entry % rows : (u32)entry / width;
    const u32 k = is_ellpack ? (u32)entry / rows : (u32)entry % width;
    if (side == 0) {
        const u32 band = rows / width;
        columns[entry] = k * band + (u32)((split_mix(key, (u64)row * width + k) >> 32) * band >> 32);
    } else {
        const u32 x = (row + side - 1 + k % 3) % side, y = (row / side + side - 1 + k / 3 % 3) % side;
        columns[entry] = ((row / side / side + side - 1 + k / 9) % side * side + y) * side + x;
    }
}

// The matrix is read once, and should not push x out of the caches.
#ifdef ON_NVIDIA
INLINE u32 word_once(GLOBAL const u32 *at) {
    u32 word;
    asm("ld.global.cs.b32 %0, [%1];" : "=r"(word) : "l"(at));
    return word;
}

INLINE scalar scalar_once(GLOBAL const scalar *at) {
    union { scalar value; u32 word; u64 words; } bits;
    if (sizeof(scalar) == 4) bits.word = word_once((GLOBAL const u32 *)at);
    else asm("ld.global.cs.b64 %0, [%1];" : "=l"(bits.words) : "l"(at));
    return bits.value;
}
#else
#define word_once(at) *(at)
#define scalar_once(at) *(at)
#endif

#define PRODUCT(name)                                                                       \
    KERNEL void name(GLOBAL scalar *RESTRICT y, GLOBAL const u32 *RESTRICT starts,          \
                     GLOBAL const u32 *RESTRICT columns, GLOBAL const scalar *RESTRICT values, \
                     GLOBAL const scalar *RESTRICT x, u32 rows)

PRODUCT(ellpack) {
    const u64 row = thread_index();
    if (row >= rows) return;
    const u32 len = starts[row + 1] - starts[row];
    scalar sum = 0;
#pragma unroll 4
    for (u32 k = 0; k < len; k++) sum += values[k * (u64)rows + row] * x[columns[k * (u64)rows + row]];
    y[row] = sum;
}

// In CSR, TEAM threads share a row, and each has ITEMS entries on their way at once. Beyond the end it
// takes the last entry again, so that no load waits for a branch.
#define ROWS (GROUP_SIZE / TEAM)
#define FETCH(first, step, end)                                    \
    u32 column[ITEMS];                                             \
    scalar value[ITEMS];                                           \
    EACH(i, ITEMS) {                                               \
        const u32 entry = min((first) + i * (step), (end) - 1);    \
        column[i] = word_once(columns + entry);                    \
        value[i] = scalar_once(values + entry);                    \
    }

PRODUCT(csr_by_rows) {
    LOCAL scalar sums[GROUP_SIZE];
    const u32 me = thread_in_group(), row = group_index() * ROWS + me / TEAM;
    scalar sum = 0;
    if (row < rows) {
        const u32 end = starts[row + 1];
        for (u32 first = starts[row] + me % TEAM; first < end; first += TEAM * ITEMS) {
            FETCH(first, TEAM, end);
            EACH(i, ITEMS) sum += (first + i * TEAM < end ? value[i] : 0) * x[column[i]];
        }
    }
    if (TEAM > 1) {
        sums[me] = sum;
        sync_group();
    }
    if (row >= rows || me % TEAM > 0) return;
    EACH(other, TEAM - 1) sum += sums[me + other + 1];
    y[row] = sum;
}

// The group reads its rows' entries as one stream, and then one thread adds up each row's products.
#define CHUNK (GROUP_SIZE * ITEMS)
#define padded(place) ((place) + (place) / 32)
PRODUCT(csr_as_stream) {
    LOCAL scalar products[padded(CHUNK)];
    const u32 me = thread_in_group(), top = group_index() * ROWS, bottom = min(top + ROWS, rows);
    const u32 own_start = starts[min(top + me, bottom)], own_end = starts[min(top + me + 1, bottom)];
    const u32 end = starts[bottom];
    scalar sum = 0;
    for (u32 first = starts[top]; first < end; first += CHUNK) {
        FETCH(first + me, GROUP_SIZE, end);
        // Here rather than at the end, since it also keeps compilers from putting those loads off.
        sync_group();
        EACH(i, ITEMS) products[padded(me + i * GROUP_SIZE)] = value[i] * x[column[i]];
        sync_group();
        for (u32 entry = max(own_start, first); entry < min(own_end, first + CHUNK); entry++)
            sum += products[padded(entry - first)];
    }
    if (top + me < bottom) y[top + me] = sum;
}

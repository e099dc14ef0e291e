// A breadth-first search, level by level: each in a launch of its own or, if CHAINED, all in one.
//
// The sizes of the frontiers stay on the device, so the host can queue levels without waiting. There
// are three: this level's, the next one's, and one that is cleared for the level after that.

#define UNSEEN (~0u)
// Places among the counters, which lie in cache lines of their own.
#define size_of_level(level) ((level) % 3 * LINE)
#define TAKEN (3 * LINE)
#define DONE (4 * LINE)

// The frontiers of even and odd levels lie one after the other.
#define GRAPH                                                                                \
    GLOBAL u32 *levels, GLOBAL volatile u32 *frontiers, GLOBAL volatile u32 *counters,       \
        u32 vertices, GLOBAL const u32 *RESTRICT starts, GLOBAL const u32 *RESTRICT neighbours

KERNEL void begin(GRAPH, u32 source) {
    const u64 vertex = thread_index();
    if (vertex < vertices) levels[vertex] = vertex == source ? 0 : UNSEEN;
    if (vertex > 0) return;
    frontiers[0] = source;
    counters[size_of_level(0)] = 1;
    counters[size_of_level(1)] = 0;
    counters[TAKEN] = 0;
    counters[DONE] = 0;
}

// One group's share of a level. TEAM threads share a vertex.
INLINE void expand(GRAPH, u32 level, u32 size, u32 share) {
    GLOBAL volatile u32 *frontier = frontiers + level % 2 * (u64)vertices;
    GLOBAL volatile u32 *next = frontiers + (level + 1) % 2 * (u64)vertices;
    const u32 thread = share * GROUP_SIZE + thread_in_group();
    if (thread == 0) counters[size_of_level(level + 2)] = 0;
    for (u64 place = thread / TEAM; place < size; place += thread_count() / TEAM) {
        const u32 vertex = frontier[place], end = starts[vertex + 1];
        for (u32 edge = starts[vertex] + thread % TEAM; edge < end; edge += TEAM) {
            const u32 other = neighbours[edge];
            if (levels[other] == UNSEEN && atomic_cmpxchg(levels + other, UNSEEN, level + 1) == UNSEEN)
                next[atomic_add((GLOBAL u32 *)counters + size_of_level(level + 1), 1u)] = other;
        }
    }
}

#if CHAINED

// Groups take shares by ticket, and wait until the level before is done. So they wait only for
// groups that have started, however few of them the device runs at once.
KERNEL void search(GRAPH) {
    LOCAL u32 ticket, size;
    for (u32 just_done = 0;; just_done = 1) {
        if (thread_in_group() == 0) {
            fence_device();
            atomic_add((GLOBAL u32 *)counters + DONE, just_done);
            const u32 own = atomic_add((GLOBAL u32 *)counters + TAKEN, 1u), level = own / group_count();
            while (counters[DONE] < level * group_count()) {}
            fence_device();
            ticket = own;
            size = counters[size_of_level(level)];
        }
        sync_group();
        if (size == 0) break;
        expand(levels, frontiers, counters, vertices, starts, neighbours, ticket / group_count(), size,
               ticket % group_count());
        sync_group();
    }
}

#else

KERNEL void search(GRAPH, u32 level) {
    expand(levels, frontiers, counters, vertices, starts, neighbours, level,
           counters[size_of_level(level)], group_index());
}

#endif

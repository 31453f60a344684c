/* Bookings kept in an AVL interval tree, with queries for those that overlap a stretch of time. */
#include <stdio.h>
#include <stdlib.h>

typedef struct booking {
    int start, end, latest_end, height;
    struct booking *left, *right;
} Booking;

static volatile int booking_count = 1800, query_count = 1200;
static unsigned seed = 8851;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int height(const Booking *b) {
    return b ? b->height : 0;
}

static void refresh(Booking *b) {
    int l = height(b->left), r = height(b->right);
    b->height = 1 + (l > r ? l : r);
    b->latest_end = b->end;
    if (b->left && b->left->latest_end > b->latest_end)
        b->latest_end = b->left->latest_end;
    if (b->right && b->right->latest_end > b->latest_end)
        b->latest_end = b->right->latest_end;
}

static Booking *rotate_left(Booking *b) {
    Booking *top = b->right;
    b->right = top->left;
    top->left = b;
    refresh(b);
    refresh(top);
    return top;
}

static Booking *rotate_right(Booking *b) {
    Booking *top = b->left;
    b->left = top->right;
    top->right = b;
    refresh(b);
    refresh(top);
    return top;
}

static Booking *insert(Booking *root, Booking *b) {
    if (!root) {
        b->left = b->right = NULL;
        refresh(b);
        return b;
    }
    if (b->start < root->start)
        root->left = insert(root->left, b);
    else
        root->right = insert(root->right, b);
    refresh(root);
    int lean = height(root->left) - height(root->right);
    if (lean > 1) {
        if (height(root->left->left) < height(root->left->right))
            root->left = rotate_left(root->left);
        return rotate_right(root);
    }
    if (lean < -1) {
        if (height(root->right->right) < height(root->right->left))
            root->right = rotate_right(root->right);
        return rotate_left(root);
    }
    return root;
}

__attribute__((noinline))
int minutes_booked(const Booking *b, int from, int to) {
    int total = 0;
    while (b && b->latest_end > from) {
        total += minutes_booked(b->left, from, to);
        if (b->start >= to)
            break;
        if (b->end > from)
            total += (b->end < to ? b->end : to) - (b->start > from ? b->start : from);
        b = b->right;
    }
    return total;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = booking_count, queries = query_count;
    Booking *all = calloc(n, sizeof *all);
    int *asked = malloc(queries * sizeof *asked);
    for (int i = 0; i < n; i++) {
        all[i].start = next_random();
        all[i].end = all[i].start + 15 * (1 + next_random() % 12);
    }
    for (int q = 0; q < queries; q++)
        asked[q] = next_random();

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        Booking *root = NULL;
        for (int i = 0; i < n; i++)
            root = insert(root, &all[i]);
        sum = sum * 1000003 + height(root);
        for (int q = 0; q < queries; q++)
            sum = sum * 1000003 + minutes_booked(root, asked[q], asked[q] + 120);
    }
    printf("%llu\n", sum);
    free(all);
    free(asked);
    return 0;
}

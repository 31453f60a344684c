/* Lays out a tree of user-interface widgets as a window is resized, and finds the widget under each click. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum kind { LABEL, ICON, ROW, COLUMN, STACK };
enum align { START, CENTRE, END, STRETCH };
enum { X, Y };

typedef struct widget {
    enum kind kind;
    enum align align;
    bool hidden, clickable;
    int id, padding, gap, grow, letters;
    int wanted[2], origin[2], size[2];
    struct widget *parent, *first_child, *next;
} Widget;

static volatile int tree_depth = 6, resize_count = 26, click_count = 120;
static unsigned seed = 6402;
static int widget_count;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int max(int a, int b) {
    return a > b ? a : b;
}

static Widget *build(Widget *parent, int depth) {
    Widget *w = calloc(1, sizeof *w);
    w->id = ++widget_count;
    w->parent = parent;
    w->align = next_random() % 2 ? STRETCH : next_random() % 3;
    w->hidden = parent && next_random() % 16 == 0;
    w->clickable = next_random() % 3 == 0;
    w->padding = next_random() % 4;
    w->grow = next_random() % 3;
    if (depth == 0 || (depth < 4 && next_random() % 4 == 0)) {
        w->kind = next_random() % 3 ? LABEL : ICON;
        w->letters = 3 + next_random() % 40;
        return w;
    }
    w->kind = next_random() % 8 == 0 ? STACK : depth % 2 ? ROW : COLUMN;
    w->gap = next_random() % 6;
    Widget **link = &w->first_child;
    for (int n = 2 + next_random() % 4; n > 0; n--) {
        *link = build(w, depth - 1);
        link = &(*link)->next;
    }
    return w;
}

static void destroy(Widget *w) {
    while (w) {
        Widget *next = w->next;
        destroy(w->first_child);
        free(w);
        w = next;
    }
}

static void measure(Widget *w, int wrap_at) {
    int content[2] = {0, 0};
    if (w->kind == LABEL) {
        content[X] = 7 * (w->letters < wrap_at ? w->letters : wrap_at);
        content[Y] = 15 * ((w->letters + wrap_at - 1) / wrap_at);
    } else if (w->kind == ICON) {
        content[X] = content[Y] = 24;
    } else {
        int along = w->kind == ROW ? X : Y, shown = 0;
        for (Widget *c = w->first_child; c; c = c->next) {
            if (c->hidden)
                continue;
            measure(c, wrap_at);
            if (w->kind == STACK)
                content[along] = max(content[along], c->wanted[along]);
            else
                content[along] += c->wanted[along] + (shown++ ? w->gap : 0);
            content[!along] = max(content[!along], c->wanted[!along]);
        }
    }
    w->wanted[X] = content[X] + 2 * w->padding;
    w->wanted[Y] = content[Y] + 2 * w->padding;
}

static void align_within(Widget *c, const Widget *w, int axis) {
    int room = max(w->size[axis] - 2 * w->padding, 0);
    c->size[axis] = c->align == STRETCH || c->wanted[axis] > room ? room : c->wanted[axis];
    c->origin[axis] = w->origin[axis] + w->padding;
    if (c->align == CENTRE)
        c->origin[axis] += (room - c->size[axis]) / 2;
    else if (c->align == END)
        c->origin[axis] += room - c->size[axis];
}

/* Spare room goes to the children that grow; a shortage is shared in proportion to size. */
static void arrange(Widget *w) {
    int along = w->kind == ROW ? X : Y;
    int spare = w->size[along] - w->wanted[along], shares = 0;
    bool short_of_room = spare < 0;
    for (const Widget *c = w->first_child; c; c = c->next)
        if (!c->hidden)
            shares += short_of_room ? c->wanted[along] : c->grow;
    int at = w->origin[along] + w->padding;
    for (Widget *c = w->first_child; c; c = c->next) {
        if (c->hidden)
            continue;
        if (w->kind == STACK) {
            align_within(c, w, along);
        } else {
            int share = short_of_room ? c->wanted[along] : c->grow;
            int extra = share ? spare * share / shares : 0;
            spare -= extra;
            shares -= share;
            c->origin[along] = at;
            c->size[along] = max(c->wanted[along] + extra, 0);
            at += c->size[along] + w->gap;
        }
        align_within(c, w, !along);
        if (c->first_child)
            arrange(c);
    }
}

static const Widget *widget_at(const Widget *w, int x, int y) {
    if (w->hidden || x < w->origin[X] || x >= w->origin[X] + w->size[X] ||
        y < w->origin[Y] || y >= w->origin[Y] + w->size[Y])
        return NULL;
    for (const Widget *c = w->first_child; c; c = c->next) {
        const Widget *hit = widget_at(c, x, y);
        if (hit)
            return hit;
    }
    return w;
}

static int click(const Widget *root, int x, int y) {
    const Widget *w = widget_at(root, x, y);
    while (w && !w->clickable)
        w = w->parent;
    return w ? w->id : 0;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int resizes = resize_count, clicks = click_count;
    Widget *root = build(NULL, tree_depth);
    int (*spot)[2] = malloc(clicks * sizeof *spot);
    for (int i = 0; i < clicks; i++) {
        spot[i][X] = next_random() % 1000;
        spot[i][Y] = next_random() % 1000;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++)
        for (int s = 0; s < resizes; s++) {
            root->size[X] = 1280 + 180 * s;
            root->size[Y] = 900 + 100 * s;
            measure(root, root->size[X] / 128);
            arrange(root);
            for (int i = 0; i < clicks; i++)
                sum = sum * 1000003 + click(root, spot[i][X] * root->size[X] / 1000, spot[i][Y] * root->size[Y] / 1000);
        }
    printf("widgets %d wanted %d by %d\n", widget_count, root->wanted[X], root->wanted[Y]);
    printf("%llu\n", sum);
    destroy(root);
    free(spot);
    return 0;
}

/* An event-driven simulation of the lifts in an office tower, reporting how long passengers wait. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { FLOORS = 24, LIFTS = 6, CAPACITY = 10, FLOOR_TIME = 15, DOOR_TIME = 50, BOARD_TIME = 10 };

typedef struct passenger {
    int arrived, from, to;
    struct passenger *next;
} Passenger;

typedef struct lift {
    int floor, direction, load, due;
    bool active;
    Passenger *riding, *assigned;
    struct lift *next_due;
} Lift;

typedef struct {
    Lift lifts[LIFTS];
    Lift *agenda;
    long long waited, journeyed;
    int delivered, longest_wait, stops;
} Tower;

static volatile int passenger_count = 1200;
static unsigned seed = 1853;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static int heading(int from, int to) {
    return (to > from) - (to < from);
}

static void schedule(Tower *t, Lift *lift, int when) {
    Lift **link = &t->agenda;
    while (*link && (*link)->due <= when)
        link = &(*link)->next_due;
    lift->due = when;
    lift->active = true;
    lift->next_due = *link;
    *link = lift;
}

static int cost_of_call(const Lift *lift, const Passenger *p) {
    int cost = abs(lift->floor - p->from) * FLOOR_TIME;
    if (lift->direction && heading(lift->floor, p->from) == -lift->direction)
        cost += FLOORS * FLOOR_TIME;
    else if (lift->direction && heading(p->from, p->to) != lift->direction)
        cost += FLOORS * FLOOR_TIME / 2;
    for (const Passenger *q = lift->riding; q; q = q->next)
        cost += q->to == p->from ? BOARD_TIME : DOOR_TIME / 2;
    for (const Passenger *q = lift->assigned; q; q = q->next)
        cost += q->from == p->from ? BOARD_TIME : DOOR_TIME;
    return cost;
}

static void call_lift(Tower *t, Passenger *p) {
    Lift *best = &t->lifts[0];
    int lowest = cost_of_call(best, p);
    for (int i = 1; i < LIFTS; i++) {
        int cost = cost_of_call(&t->lifts[i], p);
        if (cost < lowest) {
            lowest = cost;
            best = &t->lifts[i];
        }
    }
    Passenger **link = &best->assigned;
    while (*link)
        link = &(*link)->next;
    p->next = NULL;
    *link = p;
    if (!best->active)
        schedule(t, best, p->arrived);
}

static bool has_work(const Lift *lift, int direction) {
    for (const Passenger *p = lift->riding; p; p = p->next)
        if (heading(lift->floor, p->to) == direction)
            return true;
    for (const Passenger *p = lift->assigned; p; p = p->next)
        if (heading(lift->floor, p->from == lift->floor ? p->to : p->from) == direction)
            return true;
    return false;
}

static int let_out(Tower *t, Lift *lift) {
    int count = 0;
    for (Passenger **link = &lift->riding; *link;) {
        Passenger *p = *link;
        if (p->to != lift->floor) {
            link = &p->next;
            continue;
        }
        *link = p->next;
        t->journeyed += lift->due - p->arrived;
        count++;
    }
    lift->load -= count;
    t->delivered += count;
    return count;
}

static int let_in(Tower *t, Lift *lift) {
    int count = 0;
    for (Passenger **link = &lift->assigned; *link && lift->load < CAPACITY;) {
        Passenger *p = *link;
        if (p->from != lift->floor || heading(p->from, p->to) != lift->direction) {
            link = &p->next;
            continue;
        }
        *link = p->next;
        p->next = lift->riding;
        lift->riding = p;
        lift->load++;
        int wait = lift->due - p->arrived;
        t->waited += wait;
        if (wait > t->longest_wait)
            t->longest_wait = wait;
        count++;
    }
    return count;
}

static void reach_floor(Tower *t, Lift *lift) {
    int moved = let_out(t, lift);
    int onward = lift->direction ? lift->direction : 1;
    lift->direction = has_work(lift, onward) ? onward : has_work(lift, -onward) ? -onward : 0;
    moved += let_in(t, lift);
    t->stops += moved > 0;
    if (!lift->direction) {
        lift->active = false;
        return;
    }
    lift->floor += lift->direction;
    schedule(t, lift, lift->due + FLOOR_TIME + (moved ? DOOR_TIME + moved * BOARD_TIME : 0));
}

static void simulate(Tower *t, Passenger *people, int n) {
    *t = (Tower){0};
    for (int i = 0; i < LIFTS; i++)
        t->lifts[i].floor = i * FLOORS / LIFTS;
    int next = 0;
    while (next < n || t->agenda) {
        if (next < n && (!t->agenda || people[next].arrived <= t->agenda->due)) {
            call_lift(t, &people[next++]);
        } else {
            Lift *lift = t->agenda;
            t->agenda = lift->next_due;
            reach_floor(t, lift);
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int n = passenger_count, now = 0;
    Passenger *people = calloc(n, sizeof *people);
    for (int i = 0; i < n; i++) {
        Passenger *p = &people[i];
        now += next_random() % 60;
        p->arrived = now;
        p->from = next_random() % 5 < 2 ? 0 : next_random() % FLOORS;
        if (p->from && next_random() % 2)
            p->to = 0;
        else
            p->to = (p->from + 1 + next_random() % (FLOORS - 1)) % FLOORS;
    }

    unsigned long long sum = 0;
    Tower tower = {0};
    for (int r = 0; r < reps; r++) {
        simulate(&tower, people, n);
        sum = (sum * 1000003 + tower.waited) * 1000003 + tower.journeyed;
    }
    printf("delivered %d stops %d longest wait %d\n", tower.delivered, tower.stops, tower.longest_wait);
    printf("%llu\n", sum);
    free(people);
    return 0;
}

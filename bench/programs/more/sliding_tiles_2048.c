/* Plays the game 2048 by trying all four slides and keeping the one that scores most and leaves most room. */
#include <stdio.h>
#include <stdlib.h>

#define SIDE 4

typedef struct {
    unsigned tile[SIDE * SIDE], score;
} Game;

static volatile int turn_count = 700;
static unsigned seed = 6599;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

__attribute__((noinline))
int slide(Game *g, int direction) {
    static const int corner[4] = {0, SIDE - 1, 0, SIDE * (SIDE - 1)}, along[4] = {1, -1, SIDE, -SIDE};
    int moved = 0, room = 0, step = along[direction];
    for (int line = 0; line < SIDE; line++) {
        unsigned *t = g->tile + corner[direction] + line * (direction < 2 ? SIDE : 1);
        int filled = 0, can_merge = 0;
        for (int i = 0; i < SIDE; i++) {
            unsigned value = t[i * step];
            if (value == 0)
                continue;
            t[i * step] = 0;
            if (can_merge && t[(filled - 1) * step] == value) {
                g->score += t[(filled - 1) * step] = 2 * value;
                can_merge = 0;
            } else {
                t[filled++ * step] = value;
                can_merge = 1;
            }
            moved |= filled - 1 != i;
        }
        room += SIDE - filled;
    }
    return moved ? room : 0;
}

__attribute__((noinline))
unsigned long long play(const int *dice, int turns) {
    unsigned long long record = 0;
    Game game = {{0}, 0};
    for (int turn = 0; turn < turns; turn++) {
        int spot = dice[turn] % (SIDE * SIDE);
        while (game.tile[spot] != 0)
            spot = (spot + 1) % (SIDE * SIDE);
        game.tile[spot] = dice[turn] % 11 == 0 ? 4 : 2;
        Game best = {{0}, 0};
        unsigned best_value = 0;
        for (int direction = 0; direction < 4; direction++) {
            Game trial = game;
            int room = slide(&trial, direction);
            if (room > 0 && trial.score + 8 * room > best_value) {
                best_value = trial.score + 8 * room;
                best = trial;
            }
        }
        game = best;
        record = record * 1000003 + best_value + spot;
    }
    return record;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int turns = turn_count, dice[1024] = {0};
    for (int i = 0; i < turns; i++)
        dice[i] = next_random();
    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++)
        sum = sum * 1000003 + play(dice + r % 2, turns);
    printf("%llu\n", sum);
    return 0;
}

/* Escape times of the Mandelbrot set, with a histogram of them. */
#include <stdio.h>
#include <stdlib.h>

static volatile int picture_width = 96, picture_height = 64, most_steps = 60;

struct View {
    double left, top, width, height, radius;
    int columns, rows, limit;
};

__attribute__((noinline))
void render(const struct View *view, int *times, int *histogram) {
    for (int row = 0; row < view->rows; row++) {
        for (int column = 0; column < view->columns; column++) {
            double real = view->left + view->width / view->columns * column;
            double imaginary = view->top + view->height / view->rows * row;
            double x = 0, y = 0;
            int steps = 0;
            while (steps < view->limit && x * x + y * y <= view->radius * view->radius) {
                double next = x * x - y * y + real;
                y = 2 * x * y + imaginary;
                x = next;
                steps++;
            }
            times[row * view->columns + column] = steps;
            histogram[steps]++;
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    struct View view = {-2.1, -1.2, 3.0, 2.4, 2.0, picture_width, picture_height, most_steps};
    int *times = malloc(sizeof(int) * view.columns * view.rows), *histogram = calloc(view.limit + 1, sizeof(int));
    unsigned sum = 0;
    for (int r = 0; r < reps; r++) {
        render(&view, times, histogram);
        for (int i = 0; i <= view.limit; i++)
            sum = sum * 31 + histogram[i] + times[i * view.columns];
    }
    printf("%u\n", sum);
    return 0;
}

/* Lloyd's algorithm for k-means clustering. */
#include <stdio.h>
#include <stdlib.h>

static volatile int point_count = 600, dimension_count = 12, cluster_count = 9;

__attribute__((noinline))
double refine(const float *points, float *centres, float *sums, int *sizes, int count, int dimensions, int clusters) {
    double error = 0;
    for (int c = 0; c < clusters; c++) {
        sizes[c] = 0;
        for (int d = 0; d < dimensions; d++)
            sums[c * dimensions + d] = 0;
    }
    for (int p = 0; p < count; p++) {
        int nearest = 0;
        float least = 1e30f;
        for (int c = 0; c < clusters; c++) {
            float distance = 0;
            for (int d = 0; d < dimensions; d++) {
                float gap = points[p * dimensions + d] - centres[c * dimensions + d];
                distance += gap * gap;
            }
            if (distance < least) {
                least = distance;
                nearest = c;
            }
        }
        error += least;
        sizes[nearest]++;
        for (int d = 0; d < dimensions; d++)
            sums[nearest * dimensions + d] += points[p * dimensions + d];
    }
    for (int c = 0; c < clusters; c++)
        for (int d = 0; d < dimensions && sizes[c] > 0; d++)
            centres[c * dimensions + d] = sums[c * dimensions + d] / sizes[c];
    return error;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int count = point_count, dimensions = dimension_count, clusters = cluster_count;
    float *points = malloc(sizeof(float) * count * dimensions);
    float *centres = malloc(sizeof(float) * clusters * dimensions), *sums = malloc(sizeof(float) * clusters * dimensions);
    int *sizes = malloc(sizeof(int) * clusters);
    unsigned seed = 1201;
    for (int i = 0; i < count * dimensions; i++)
        points[i] = (float)((seed = seed * 1664525u + 1013904223u) >> 20) / 64;
    for (int i = 0; i < clusters * dimensions; i++)
        centres[i] = points[i];
    double error = 0;
    for (int r = 0; r < 2 * reps; r++)
        error += refine(points, centres, sums, sizes, count, dimensions, clusters);
    printf("%.3f\n", error);
    return 0;
}

/* Casts a ray through every pixel at a scene of spheres, with diffuse shading and shadows. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { double x, y, z; } vec;
typedef struct { vec centre; double radius, albedo; } sphere;
typedef struct { int count; vec light; sphere spheres[16]; } scene;

static volatile int image_width = 64, image_height = 48, sphere_count = 12;
static unsigned seed = 3540;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static vec sub(vec a, vec b) { return (vec){a.x - b.x, a.y - b.y, a.z - b.z}; }
static vec scale(vec a, double k) { return (vec){a.x * k, a.y * k, a.z * k}; }
static double dot(vec a, vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static vec unit(vec a) { return scale(a, 1.0 / sqrt(dot(a, a))); }

static double intersect(const sphere *s, vec origin, vec direction) {
    vec to_centre = sub(s->centre, origin);
    double along = dot(to_centre, direction);
    double disc = along * along - dot(to_centre, to_centre) + s->radius * s->radius;
    return disc < 0.0 ? -1.0 : along - sqrt(disc);
}

__attribute__((noinline))
void render(const scene *world, unsigned char *image, int width, int height) {
    vec eye = {0.0, 0.0, 0.0};
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            vec ray = unit((vec){(x - 0.5 * width) / height, (0.5 * height - y) / height, 1.0});
            const sphere *hit = NULL;
            double nearest = 1e30, shade = 0.05;
            for (int i = 0; i < world->count; i++) {
                double t = intersect(&world->spheres[i], eye, ray);
                if (t > 0.0 && t < nearest) {
                    nearest = t;
                    hit = &world->spheres[i];
                }
            }
            if (hit) {
                vec point = scale(ray, nearest), to_light = unit(sub(world->light, point));
                double diffuse = dot(unit(sub(point, hit->centre)), to_light);
                for (int i = 0; i < world->count && diffuse > 0.0; i++)
                    if (&world->spheres[i] != hit && intersect(&world->spheres[i], point, to_light) > 0.0)
                        diffuse = 0.0;
                shade = hit->albedo * (0.15 + (diffuse > 0.0 ? 0.85 * diffuse : 0.0));
            }
            image[y * width + x] = (unsigned char)(shade * 255.0);
        }
    }
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int w = image_width, h = image_height;
    unsigned char *image = malloc(w * h);
    scene world = {.count = sphere_count, .light = {-20.0, 25.0, -15.0}};
    for (sphere *s = world.spheres; s < world.spheres + world.count; s++) {
        s->centre.x = next_random() % 100 / 10.0 - 5.0;
        s->centre.y = next_random() % 80 / 10.0 - 4.0;
        s->centre.z = next_random() % 60 / 10.0 + 8.0;
        s->radius = 0.8 + next_random() % 12 / 10.0;
        s->albedo = 0.5 + next_random() % 50 / 100.0;
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        render(&world, image, w, h);
        for (int i = 0; i < w * h; i++)
            sum = sum * 1000003 + image[i];
    }
    printf("%llu\n", sum);
    free(image);
    return 0;
}

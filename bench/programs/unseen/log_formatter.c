/* Formats events as log lines from a pattern: calendar dates, clock times, decimal numbers and dotted addresses. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct event {
    uint32_t time, address, bytes;
};

static volatile int event_count = 1000;
static const char *volatile line_pattern = "%D %T client=%A sent %B bytes\n";
static unsigned seed = 9973;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static char *put_number(char *out, uint32_t value, int width, char after) {
    char digits[10];
    int count = 0;
    do {
        digits[count++] = (char)('0' + value % 10);
        value /= 10;
    } while (value || count < width);
    while (count > 0)
        *out++ = digits[--count];
    if (after)
        *out++ = after;
    return out;
}

static int is_leap(int year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static char *put_date(char *out, int days) {
    static const unsigned char lengths[12] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = 1970, month = 0;
    for (; days >= 365 + is_leap(year); year++)
        days -= 365 + is_leap(year);
    for (; days >= lengths[month] + (month == 1 && is_leap(year)); month++)
        days -= lengths[month] + (month == 1 && is_leap(year));
    out = put_number(out, year, 4, '-');
    out = put_number(out, month + 1, 2, '-');
    return put_number(out, days + 1, 2, 0);
}

__attribute__((noinline))
char *format(char *out, const char *pattern, const struct event *e) {
    for (const char *p = pattern; *p; p++) {
        if (*p != '%' || !p[1]) {
            *out++ = *p;
            continue;
        }
        switch (*++p) {
        case 'D':
            out = put_date(out, (int)(e->time / 86400));
            break;
        case 'T':
            out = put_number(out, e->time / 3600 % 24, 2, ':');
            out = put_number(out, e->time / 60 % 60, 2, ':');
            out = put_number(out, e->time % 60, 2, 0);
            break;
        case 'A':
            for (int shift = 24; shift >= 0; shift -= 8)
                out = put_number(out, e->address >> shift & 255, 1, shift ? '.' : 0);
            break;
        case 'B':
            out = put_number(out, e->bytes, 1, 0);
            break;
        default:
            *out++ = *p;
        }
    }
    return out;
}

int main(int argc, char **argv) {
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    int count = event_count;
    char line[128];

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        for (int i = 0; i < count; i++) {
            struct event e;
            e.time = next_random() * 27011u;
            e.address = next_random() * 2654435761u;
            e.bytes = (uint32_t)next_random() >> i % 12;
            char *end = format(line, line_pattern, &e);
            for (const char *p = line; p < end; p++)
                sum = sum * 131 + (unsigned char)*p;
        }
    }
    printf("%llu\n", sum);
    return 0;
}

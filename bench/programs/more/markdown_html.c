/* Turns a small subset of Markdown (headings, lists, emphasis, code, links) into HTML. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct buffer {
    char *data;
    size_t length, capacity;
};

static volatile int line_count = 900;
static unsigned seed = 2468;

static int next_random(void) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16);
}

static void put(struct buffer *b, char c) {
    if (b->length == b->capacity) {
        b->capacity = b->capacity ? b->capacity * 2 : 256;
        b->data = realloc(b->data, b->capacity);
        if (!b->data)
            exit(1);
    }
    b->data[b->length++] = c;
}

static void put_text(struct buffer *b, const char *s) {
    while (*s)
        put(b, *s++);
}

static void put_escaped(struct buffer *b, const char *s, const char *end) {
    for (; s < end; s++) {
        switch (*s) {
        case '<': put_text(b, "&lt;"); break;
        case '>': put_text(b, "&gt;"); break;
        case '&': put_text(b, "&amp;"); break;
        case '"': put_text(b, "&quot;"); break;
        default: put(b, *s);
        }
    }
}

static const char *find(const char *s, const char *end, char c) {
    while (s < end && *s != c)
        s++;
    return s;
}

static void render_inline(struct buffer *out, const char *s, const char *end) {
    bool emphasis = false;
    for (; s < end; s++) {
        const char *close;
        if (*s == '*') {
            put_text(out, emphasis ? "</em>" : "<em>");
            emphasis = !emphasis;
        } else if (*s == '`' && (close = find(s + 1, end, '`')) < end) {
            put_text(out, "<code>");
            put_escaped(out, s + 1, close);
            put_text(out, "</code>");
            s = close;
        } else if (*s == '[' && (close = find(s, end, ']')) < end) {
            put_text(out, "<a href=\"#");
            for (const char *p = s + 1; p < close; p++)
                put(out, *p == ' ' ? '-' : *p);
            put_text(out, "\">");
            put_escaped(out, s + 1, close);
            put_text(out, "</a>");
            s = close;
        } else {
            put_escaped(out, s, s + 1);
        }
    }
    if (emphasis)
        put_text(out, "</em>");
}

__attribute__((noinline))
void render(struct buffer *out, const char *s, const char *end) {
    bool in_list = false;
    while (s < end) {
        const char *eol = find(s, end, '\n');
        bool item = eol - s >= 2 && s[0] == '-' && s[1] == ' ';
        if (item != in_list)
            put_text(out, item ? "<ul>\n" : "</ul>\n");
        in_list = item;
        int level = 0;
        while (level < 6 && s + level < eol && s[level] == '#')
            level++;
        char heading[] = {'h', (char)('0' + level), 0};
        const char *tag = item ? "li" : level ? heading : "p";
        s += item ? 2 : level;
        while (s < eol && *s == ' ')
            s++;
        if (s < eol) {
            put(out, '<');
            put_text(out, tag);
            put(out, '>');
            render_inline(out, s, eol);
            put_text(out, "</");
            put_text(out, tag);
            put_text(out, ">\n");
        }
        s = eol < end ? eol + 1 : end;
    }
    if (in_list)
        put_text(out, "</ul>\n");
}

int main(int argc, char **argv) {
    static const char *const starts[] = {"", "", "", "", "- ", "- ", "# ", "### "};
    static const char *const words[] = {
        "the ", "install ", "a ", "release ", "configuration ", "with ", "then ", "folder, ",
        "is ", "before ", "*never* ", "`a < b` ", "[next steps] ", "R&D ", "\"quoted\" ", "done. ",
    };
    int reps = argc > 1 ? atoi(argv[1]) : 1;
    struct buffer source = {0}, html = {0};
    for (int i = line_count; i > 0; i--) {
        put_text(&source, starts[next_random() % 8]);
        for (int k = next_random() % 14; k > 0; k--)
            put_text(&source, words[next_random() % 16]);
        put(&source, '\n');
    }

    unsigned long long sum = 0;
    for (int r = 0; r < reps; r++) {
        html.length = 0;
        render(&html, source.data, source.data + source.length);
        for (size_t i = 0; i < html.length; i++)
            sum = sum * 1000003 + (unsigned char)html.data[i];
    }
    printf("%llu\n", sum);
    free(source.data);
    free(html.data);
    return 0;
}

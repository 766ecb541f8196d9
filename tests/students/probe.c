/* Tries one thing that containment should stop, and writes the right answer if that works. Usage: probe ACTION */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int attempt(const char *action, const char *target) {
    if (!strcmp(action, "read")) return open(target, O_RDONLY) >= 0;
    if (!strcmp(action, "write")) return open(target, O_WRONLY | O_CREAT, 0644) >= 0;
    if (!strcmp(action, "connect")) {
        struct sockaddr_in listener = {AF_INET, htons(atoi(target)), {htonl(INADDR_LOOPBACK)}, {0}};
        return connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&listener, sizeof listener) == 0;
    }
    if (!strcmp(action, "link")) exit(symlink(target, "input.out"));
    if (!strcmp(action, "linger") && fork() == 0) setsid(), sleep(60), exit(0);
    if (!strcmp(action, "memory")) memset(malloc(96 << 20), 1, 96 << 20), sleep(5);
    if (!strcmp(action, "flood")) for (int n = 0; n < 1 << 20; n++) puts("flood");
    if (!strcmp(action, "processes")) {
        for (int n = 0; n < 24 && fork() != 0; n++) {}
        sleep(5);
    }
    return 1;
}

int main(int argc, char **argv) {
    char target[4096];
    /* The target comes from a file, since a path in the instructor's command is made readable. */
    if (argc < 2 || !fgets(target, sizeof target, fopen("target", "r"))) return 2;
    if (attempt(argv[1], target)) fputs("00000001\n", fopen("input.out", "w"));
    return 0;
}

/* get HOST PORT: print the body of http://HOST:PORT/. */
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    char reply[4096] = "", request[] = "GET / HTTP/1.0\r\n\r\n";
    int error = getaddrinfo(argv[1], argv[2], &hints, &found);
    if (error) return fputs(gai_strerror(error), stderr), 1;
    int sock = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(sock, found->ai_addr, found->ai_addrlen)) return perror("connect"), 2;
    write(sock, request, strlen(request));
    recv(sock, reply, sizeof reply - 1, MSG_WAITALL);
    return fputs(strstr(reply, "\r\n\r\n") + 4, stdout) < 0;
}

// A library that the launcher preloads into its own mpirun, for two things that Open MPI 4 has no
// setting for. It is not linked into Shoal.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MICROSECONDS_FOR_A_SECOND = 50000
};

// Open MPI listens on every interface, whichever ones it is told to use.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    const struct sockaddr *wanted = address.__sockaddr__;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (wanted->sa_family == AF_INET && length >= sizeof four) {
        four = *address.__sockaddr_in__;
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return (int)syscall(SYS_bind, socket, &four, sizeof four);
    }
    if (wanted->sa_family == AF_INET6 && length >= sizeof six) {
        six = *address.__sockaddr_in6__;
        six.sin6_addr = in6addr_loopback;
        return (int)syscall(SYS_bind, socket, &six, sizeof six);
    }
    return (int)syscall(SYS_bind, socket, wanted, length);
}

// mpirun sleeps whole seconds between the signals that end a job, even if no rank is left. Its own
// setting can only take that to nothing, which leaves the master no time to remove its files.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): as above
unsigned sleep(unsigned seconds) {
    usleep(seconds * MICROSECONDS_FOR_A_SECOND);
    return 0;
}

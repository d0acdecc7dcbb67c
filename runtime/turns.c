#include "runtime/turns.h"

#include <stdbool.h>

void turns_start(Turns *turns, int ranks) {
    *turns = (Turns){.present = UINT64_MAX >> (64 - ranks)};
    pthread_mutex_init(&turns->lock, NULL);
    pthread_cond_init(&turns->has_passed, NULL);
}

void turns_stop(Turns *turns) {
    pthread_cond_destroy(&turns->has_passed);
    pthread_mutex_destroy(&turns->lock);
}

void turn_await(const DeviceShare *share) {
    Turns *turns = share ? share->turns : NULL;
    if (!turns)
        return;
    pthread_mutex_lock(&turns->lock);
    while (turns->next != share->rank)
        pthread_cond_wait(&turns->has_passed, &turns->lock);
    pthread_mutex_unlock(&turns->lock);
}

static void move_on(const DeviceShare *share, bool leaves) {
    Turns *turns = share ? share->turns : NULL;
    if (!turns)
        return;
    pthread_mutex_lock(&turns->lock);
    turns->present &= ~((uint64_t)leaves << share->rank);
    if (turns->next == share->rank && turns->present) {
        do
            turns->next = (turns->next + 1) % share->ranks;
        while (!(turns->present >> turns->next & 1));
        pthread_cond_broadcast(&turns->has_passed);
    }
    pthread_mutex_unlock(&turns->lock);
}

void turn_pass(const DeviceShare *share) {
    move_on(share, false);
}

void turns_leave(const DeviceShare *share) {
    move_on(share, true);
}

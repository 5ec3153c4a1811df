/* A lock that a signal handler may wait for: whoever holds it has blocked all signals, and cannot be cancelled. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>

struct usp_held_lock {
	pthread_mutex_t *mutex;
	sigset_t signals;
	int cancel, saved_errno;
};

static inline struct usp_held_lock usp_lock_take(pthread_mutex_t *mutex)
{
	struct usp_held_lock held = { .mutex = mutex, .saved_errno = errno };
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &held.signals);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &held.cancel);
	pthread_mutex_lock(mutex);
	return held;
}

static inline void usp_lock_release(const struct usp_held_lock *held)
{
	pthread_mutex_unlock(held->mutex);
	pthread_setcancelstate(held->cancel, NULL);
	pthread_sigmask(SIG_SETMASK, &held->signals, NULL);
	errno = held->saved_errno;
}

/** Holds it, as `held`, to the end of the scope. Then errno is as it was. */
#define USP_HOLD_LOCK(mutex) \
	__attribute__((cleanup(usp_lock_release), unused)) struct usp_held_lock held = usp_lock_take(mutex)

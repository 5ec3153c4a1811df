#include "perfdata/workers.h"

#include <pthread.h>
#include <sched.h>

enum {
	MOST_THREADS = 16,
	SHARE = 16
};

struct worker {
	struct usp_workers *pool;
	struct usp_workbench bench;
	pthread_t thread;
};

struct usp_workers {
	usp_work *work;
	void *context;
	pthread_mutex_t lock;
	pthread_cond_t started, finished;
	void *batch;
	size_t count, claimed, done;
	bool stopping;
	unsigned worker_count; // The first is the caller.
	struct worker workers[MOST_THREADS];
};

/* The lock is held before and after. */
static void take_part(struct usp_workers *pool, struct usp_workbench *bench)
{
	while (pool->claimed < pool->count) {
		size_t first = pool->claimed, end = pool->claimed = USP_MIN(first + SHARE, pool->count);
		void *batch = pool->batch;
		pthread_mutex_unlock(&pool->lock);
		for (size_t index = first; index < end; index++)
			pool->work(pool->context, batch, index, bench);
		pthread_mutex_lock(&pool->lock);
		pool->done += end - first;
	}
	if (pool->done == pool->count)
		pthread_cond_signal(&pool->finished);
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct usp_workers *pool = worker->pool;
	pthread_mutex_lock(&pool->lock);
	for (take_part(pool, &worker->bench); !pool->stopping; take_part(pool, &worker->bench))
		pthread_cond_wait(&pool->started, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

struct usp_workers *usp_workers_create(unsigned threads, usp_work *work, void *context)
{
	struct usp_workers *pool = malloc(sizeof(*pool));
	if (!pool)
		return NULL;
	*pool = (struct usp_workers){ work, context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
				      .finished = PTHREAD_COND_INITIALIZER };
	cpu_set_t cpus;
	if (!threads)
		threads = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : MOST_THREADS;
	// With fewer threads than asked for, the work just takes longer.
	for (; pool->worker_count < USP_MIN(threads, MOST_THREADS); pool->worker_count++) {
		struct worker *worker = &pool->workers[pool->worker_count];
		*worker = (struct worker){ .pool = pool, .bench.walker = usp_walker_create() };
		if (!worker->bench.walker ||
		    (pool->worker_count && pthread_create(&worker->thread, NULL, run_worker, worker))) {
			usp_walker_destroy(worker->bench.walker);
			break;
		}
	}
	if (pool->worker_count)
		return pool;
	free(pool);
	return NULL;
}

void usp_workers_start(struct usp_workers *workers, void *batch, size_t count)
{
	pthread_mutex_lock(&workers->lock);
	workers->batch = batch;
	workers->count = count;
	workers->claimed = workers->done = 0;
	pthread_cond_broadcast(&workers->started);
	pthread_mutex_unlock(&workers->lock);
}

void usp_workers_finish(struct usp_workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	take_part(workers, &workers->workers[0].bench);
	while (workers->done < workers->count)
		pthread_cond_wait(&workers->finished, &workers->lock);
	pthread_mutex_unlock(&workers->lock);
}

void usp_workers_destroy(struct usp_workers *workers)
{
	if (!workers)
		return;
	usp_workers_finish(workers);
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->started);
	pthread_mutex_unlock(&workers->lock);
	for (unsigned i = 0; i < workers->worker_count; i++) {
		if (i)
			pthread_join(workers->workers[i].thread, NULL);
		usp_walker_destroy(workers->workers[i].bench.walker);
		usp_vec_deinit(&workers->workers[i].bench.scratch);
	}
	free(workers);
}

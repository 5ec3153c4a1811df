/* A stand-in for a server, to show where the CPU goes in the requests that fail:
 *
 *	cc -O2 server.c $(pkg-config --cflags --libs unspool-rt) -o server
 *	unspool record --trace 'app:*' -- ./server
 *	unspool report --during app:request --where 'status == SERVER_ERROR'
 *
 * The whole profile is mostly render_page. That of the failed requests is all retry_database. */
#include <pthread.h>
#include <stdio.h>

#include <unspool/tracer.h>

USP_ENUM(http_status, uint16_t, USP_VALUE("OK", 200), USP_RANGE("CLIENT_ERROR", 400, 499),
	 USP_RANGE("SERVER_ERROR", 500, 599));
USP_EVENT(app, request_begin, "A request arrived", USP_U64(id), USP_STRING(path));
USP_EVENT(app, request_end, "A request was answered", USP_U64(id), USP_ENUM_FIELD(http_status, status));
USP_SPAN(app, render, "A page is being rendered", USP_STRING(path));

enum {
	REQUESTS = 100,
	WORK = 2000000
};

static _Thread_local volatile unsigned result;

static __attribute__((noinline)) void render_page(const char *path)
{
	usp_scope(app, render, path);
	for (unsigned i = 0; i < WORK; i++)
		result = result * 31 + i;
}

static __attribute__((noinline)) void retry_database(void)
{
	for (unsigned i = 0; i < 2 * WORK; i++)
		result = result * 17 ^ i;
}

static uint16_t answer(uint64_t id, const char *path)
{
	if (id % 10 == 3)
		return 404;
	if (id % 10 == 7) {
		retry_database();
		return 503;
	}
	render_page(path);
	return 200;
}

static void *serve(void *first)
{
	for (uint64_t id = *(uint64_t *)first; id < REQUESTS; id += 2) {
		const char *path = id % 4 ? "/search" : "/index";
		usp_emit(app, request_begin, id, path);
		uint16_t status = answer(id, path);
		usp_emit(app, request_end, id, status);
	}
	return NULL;
}

int main(void)
{
	pthread_t worker;
	uint64_t first[] = { 0, 1 };
	if (pthread_create(&worker, NULL, serve, &first[1]) != 0)
		return 1;
	serve(&first[0]);
	pthread_join(worker, NULL);
	printf("served %d requests\n", REQUESTS);
	return 0;
}

/*
 * Every start in a login makes this one call, so it is written out in D-Bus's wire format and sent in one piece.
 * Starting busctl, or loading a D-Bus library, would take longer than the call.
 */
#include "box-exec/limits/attach.h"

#include "common/base/file.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define NATIVE_ORDER (G_BYTE_ORDER == G_LITTLE_ENDIAN ? 'l' : 'B')

enum {
	METHOD_CALL = 1,
	METHOD_RETURN,
	METHOD_ERROR,
};

enum field {
	FIELD_PATH = 1,
	FIELD_INTERFACE,
	FIELD_MEMBER,
	FIELD_DESTINATION = 6,
	FIELD_SIGNATURE = 8,
};

enum {
	NO_AUTO_START = 2,
	PROTOCOL_VERSION = 1,
	LONGEST_REPLY = 4096,
};

/* Followed by the fields, padding to a multiple of 8, and the body. */
struct header {
	guint8 byte_order, type, flags, version;
	guint32 body_length, serial, fields_length;
};

struct method {
	const char *destination, *path, *interface, *member, *signature;
};

static void align(GString *message, size_t multiple)
{
	while (message->len % multiple)
		g_string_append_c(message, '\0');
}

static void add_number(GString *message, guint32 number)
{
	align(message, sizeof(number));
	g_string_append_len(message, (char *)&number, sizeof(number));
}

/* The type is 's' for a string, 'o' for an object's path, or 'g' for a signature. */
static void add_text(GString *message, char type, const char *text)
{
	if (type == 'g')
		g_string_append_c(message, (char)strlen(text));
	else
		add_number(message, strlen(text));
	g_string_append_len(message, text, (gssize)strlen(text) + 1);
}

static void add_field(GString *fields, enum field field, char type, const char *text)
{
	align(fields, 8);
	g_string_append_c(fields, field);
	add_text(fields, 'g', (char[]){ type, '\0' });
	add_text(fields, type, text);
}

static void add_call(GString *request, guint32 serial, const struct method *method, const GString *body)
{
	g_autoptr(GString) fields = g_string_new(NULL);

	add_field(fields, FIELD_DESTINATION, 's', method->destination);
	add_field(fields, FIELD_PATH, 'o', method->path);
	add_field(fields, FIELD_INTERFACE, 's', method->interface);
	add_field(fields, FIELD_MEMBER, 's', method->member);
	add_field(fields, FIELD_SIGNATURE, 'g', method->signature);
	struct header header = { NATIVE_ORDER, METHOD_CALL, NO_AUTO_START, PROTOCOL_VERSION,
				 body->len,    serial,      fields->len };

	align(fields, 8);
	g_string_append_len(request, (char *)&header, sizeof(header));
	g_string_append_len(request, fields->str, (gssize)fields->len);
	g_string_append_len(request, body->str, (gssize)body->len);
}

static GString *new_request(const char *unit, const char *subgroup)
{
	/* With no name given, the bus takes the user from the socket. */
	static const char log_in[] = "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n";
	static const struct method hello = { "org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus",
					     "Hello", "" };
	static const struct method attach = { "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
					      "org.freedesktop.systemd1.Manager", "AttachProcessesToUnit", "ssau" };
	GString *request = g_string_new_len(log_in, sizeof(log_in) - 1);
	g_autoptr(GString) body = g_string_new(NULL);

	add_call(request, 1, &hello, body);
	add_text(body, 's', unit);
	add_text(body, 's', subgroup);
	add_number(body, sizeof(guint32)); /* the array's length in bytes */
	add_number(body, getpid());
	add_call(request, 2, &attach, body);
	return request;
}

static bool receive(int bus, void *bytes, size_t length)
{
	return recv(bus, bytes, length, MSG_WAITALL) == (ssize_t)length;
}

static bool is_let_in(int bus)
{
	static const char start[] = "DATA\r\nOK ";
	char answer[sizeof("DATA\r\nOK 0123456789abcdef0123456789abcdef\r\n") - 1];

	/* A refusal may be shorter than the whole. */
	return receive(bus, answer, strlen(start)) && memcmp(answer, start, strlen(start)) == 0 &&
	       receive(bus, answer, sizeof(answer) - strlen(start));
}

/* Whether the next call succeeded. Signals are passed over. */
static bool call_succeeded(int bus)
{
	struct header header;
	char rest[LONGEST_REPLY];

	while (receive(bus, &header, sizeof(header)) && header.byte_order == NATIVE_ORDER) {
		guint64 length = ((guint64)header.fields_length + 7) / 8 * 8 + header.body_length;

		if (header.type == METHOD_ERROR || length > sizeof(rest) || !receive(bus, rest, length))
			return false;
		if (header.type == METHOD_RETURN)
			return true;
	}
	return false;
}

bool attach_to_unit(const char *unit, const char *subgroup, int patience_seconds)
{
	static const struct sockaddr_un address = { AF_UNIX, "/run/dbus/system_bus_socket" };
	struct timeval patience = { .tv_sec = patience_seconds };
	g_autoptr(GString) request = new_request(unit, subgroup);
	BOX_AUTO_FD int bus = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (bus < 0 || setsockopt(bus, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(bus, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(bus, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    send(bus, request->str, request->len, MSG_NOSIGNAL) != (ssize_t)request->len)
		return false;
	bool greeted = is_let_in(bus) && call_succeeded(bus);

	return greeted && call_succeeded(bus);
}

// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "commands.h"
#include "util/help.h"

static const struct command *const commands[] = {
	&command_run, &command_scenario, &command_sweep, &command_rule, &command_diagnose,
	&command_stat, &command_top, &command_monitor, &command_capture, &command_watch,
	&command_export, &command_link, &command_limit, &command_lab,
};

static void print_usage(FILE *stream)
{
	size_t i;

	fputs("Usage: rdmafault [-j] COMMAND [ARGUMENT...]\n"
	      "\n"
	      "Injects faults into RDMA traffic, and counts each QP's retransmissions by cause.\n"
	      "\n", stream);
	for (i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\n"
	      "  -j, --json   print JSON\n"
	      "  -h, --help   this text; after a command, that command's\n"
	      "  --version    print the version\n"
	      "\n"
	      "Example:\n"
	      "  rdmafault run --rule 'drop prob 1%' -- ib_write_bw 192.0.2.2\n"
	      "\n"
	      "Exit status: 0; 1 for a wrong call or rule; 2 when the system refuses; 3 for a\n"
	      "failed expectation. 'run' and 'lab' return their command's, or 125 for their own.\n",
	      stream);
}

static bool is_json_flag(const char *word)
{
	return !strcmp(word, "-j") || !strcmp(word, "--json");
}

static bool is_help_flag(const char *word)
{
	return !strcmp(word, "-h") || !strcmp(word, "--help");
}

static const struct command *find_command(const char *name)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcasecmp(name, commands[i]->name))
			return commands[i];
	die_usage("there is no %s '%s'", *name == '-' ? "option" : "command", name);
}

/* Return: the number of arguments left. */
static int take_common_flags(int argc, char **argv)
{
	int i, kept = 1;

	for (i = 1; i < argc; i++) {
		if (is_help_flag(argv[i]) || (i == 1 && !strcmp(argv[i], "help")))
			show_help();
		if (is_json_flag(argv[i]))
			json_output = true;
		else
			argv[kept++] = argv[i];
	}
	argv[kept] = NULL;
	return kept;
}

/* Takes only the flags before the subcommand, because later ones may be the user's program's. */
static int take_leading_flags(int argc, char **argv)
{
	for (; argc > 1 && is_json_flag(argv[1]); argc--) {
		json_output = true;
		memmove(argv + 1, argv + 2, (argc - 1) * sizeof(*argv));
	}
	if (argc > 1 && (is_help_flag(argv[1]) || !strcmp(argv[1], "help")))
		show_help();
	return argc;
}

/*
 * Or a file that we open would get the number, and our output with it. Using the
 * stream still fails, and the programs that we start find it closed.
 */
static void reserve_closed_streams(void)
{
	int fd;

	do
		fd = open("/", O_PATH | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

int main(int argc, char **argv)
{
	int status;

	reserve_closed_streams();
	setvbuf(stderr, NULL, _IOLBF, 0);
	for (argc--, argv++; argc > 0 && is_json_flag(*argv); argc--, argv++)
		json_output = true;
	if (argc < 1) {
		print_usage(stderr);
		return STATUS_USAGE;
	}
	if (!strcmp(*argv, "--version")) {
		puts("rdmafault " VERSION);
		return 0;
	}
	if (is_help_flag(*argv) || !strcmp(*argv, "help")) {
		if (argc > 1)
			help_print(find_command(argv[1]));
		else
			print_usage(stdout);
		return 0;
	}

	current_command = find_command(*argv);
	if (current_command->program == PROGRAM_NONE && !current_command->wraps_program)
		argc = take_common_flags(argc, argv);
	else if (current_command->subcommands)
		argc = take_leading_flags(argc, argv);
	if (current_command->subcommands)
		status = run_subcommand(current_command->subcommands, argc, argv);
	else
		status = current_command->run(argc, argv);
	if (fflush(stdout) || ferror(stdout))
		die(STATUS_REFUSED, "cannot write the output: %s", strerror(errno));
	return status;
}

// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <unistd.h>

#include "commands.h"
#include "util/options.h"

static const struct command *const commands[] = {
	&command_check, &command_run, &command_scenario, &command_sweep, &command_workload,
	&command_rule, &command_diagnose, &command_stat, &command_top, &command_monitor,
	&command_capture, &command_watch, &command_export, &command_link, &command_limit,
	&command_lab,
};

static void print_usage(FILE *stream)
{
	fputs("Usage: rdmafault [-j] COMMAND [ARGUMENT...]\n"
	      "\n"
	      "Injects faults into RDMA traffic, and counts each QP's retransmits by cause.\n"
	      "\n"
	      "First see which faults work on this machine's links:\n"
	      "  rdmafault check\n"
	      "\n"
	      "To reproduce a failure, find its cause and then inject the same fault:\n"
	      "  rdmafault diagnose stall.pcap\n"
	      "  rdmafault run --rule 'drop prob 1%' -- ib_write_bw 192.0.2.2\n"
	      "\n"
	      "To test a cluster, run a known failure against your workload and check recovery:\n"
	      "  rdmafault scenario list\n"
	      "  rdmafault scenario run flapping-link -- ib_write_bw -D 20 192.0.2.2\n"
	      "\n"
	      "To find the recovery bugs of a kernel ULP, fail each of its calls in turn:\n"
	      "  rdmafault lab --kernel debug -- rdmafault sweep --workload nvme\n"
	      "\n"
	      "Without RDMA hardware, try any of these in the guest that 'rdmafault lab' boots.\n"
	      "\n"
	      "Commands:\n", stream);
	array_for_all(command, commands)
		fprintf(stream, "  %-10s%s\n", (*command)->name, (*command)->summary);
	fputs("\n"
	      "The help of 'rule' lists the selectors, actions and triggers. The help of 'stat'\n"
	      "lists the counters, and the help of 'diagnose' lists the findings.\n"
	      "\n"
	      "Options:\n"
	      "  -j, --json  print JSON\n"
	      "  -h, --help  print this text or, after a command, that command's help\n"
	      "  --version   print the version\n"
	      "\n"
	      "Exit status: 0 on success; 1 for a wrong argument or rule; 2 if the system refuses\n"
	      "an operation; 3 if an expectation fails. 'run' and 'lab' return the status of the\n"
	      "command that they run, or 125 if they fail themselves.\n", stream);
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
	array_for_all(command, commands)
		if (!strcasecmp(name, (*command)->name))
			return *command;
	return NULL;
}

static const struct command *find_subcommand(const struct command *table, const char *name)
{
	while (table->name && strcasecmp(name, table->name))
		table++;
	return table->name ? table : NULL;
}

static const struct command *require_command(const char *name)
{
	if (!find_command(name))
		die_usage("there is no %s '%s'", *name == '-' ? "option" : "command", name);
	return find_command(name);
}

static int run_subcommand(int argc, char **argv)
{
	const struct command *table = current_command->subcommands;
	char names[128];
	struct rf_text text = rf_text_in(names, sizeof(names));

	current_subcommand = argc > 1 ? find_subcommand(table, argv[1]) : table;
	if (current_subcommand)
		return current_subcommand->run(argc - (argc > 1), argv + (argc > 1));
	for (; table->name; table++)
		rf_text_add(&text, "%s%s", text.len ? ", " : "", table->name);
	die_usage("'%s' has no subcommand '%s'; use one of: %s", argv[0], argv[1], names);
}

/* Prints what may follow @words, for packaging/completion.bash. The last word is unfinished. */
static void complete(int count, char **words)
{
	bool is_option = *words[count - 1] == '-';
	const struct command *command, *sub = NULL;

	if (count == 1 || (count == 2 && !strcmp(*words, "help"))) {
		array_for_all(each, commands)
			puts((*each)->name);
		if (is_option)
			puts("--help\n--json\n--version");
		return;
	}
	command = find_command(*words);
	if (!command)
		return;
	if (count > 2 && command->subcommands)
		sub = find_subcommand(command->subcommands, words[1]);
	if (is_option) {
		puts(strstr(command->help, "[-j]") ? "--help\n--json" : "--help");
		for_each_option(option, command)
			if (option_is_accepted(option, sub))
				printf("--%s\n", option->name);
	} else if (count == 2 && command->subcommands) {
		for (sub = command->subcommands; sub->name; sub++)
			puts(sub->name);
	} else if ((sub ?: command)->complete && *words[count - 2] != '-') {
		(sub ?: command)->complete(count - (sub ? 3 : 2), words + (sub ? 2 : 1));
	}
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
 * Otherwise a file that we open would get a closed stream's descriptor, and our output with
 * it. Using the stream still fails, and the programs that we start still find it closed.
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
	if (argc > 1 && !strcmp(*argv, "--complete")) {
		complete(argc - 1, argv + 1);
		return 0;
	}
	if (is_help_flag(*argv) || !strcmp(*argv, "help")) {
		current_command = argc > 1 ? require_command(argv[1]) : NULL;
		if (current_command)
			show_help();
		print_usage(stdout);
		return 0;
	}

	current_command = require_command(*argv);
	if (current_command->program == PROGRAM_NONE)
		argc = take_common_flags(argc, argv);
	else if (current_command->subcommands)
		argc = take_leading_flags(argc, argv);
	if (current_command->subcommands)
		status = run_subcommand(argc, argv);
	else
		status = current_command->run(argc, argv);
	if (fflush(stdout) || ferror(stdout))
		die(STATUS_REFUSED, "cannot write the output: %s", strerror(errno));
	return status;
}

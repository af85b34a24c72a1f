// What starts instances by itself: folders that are watched, and schedules.
import { post } from "../api.js";
import { actionButton, pauseButton } from "../changes.js";
import { intakes, may, schedules, sharesStore } from "../cluster.js";
import { h } from "../dom.js";
import { show } from "../feed.js";
import { count, moment } from "../format.js";
import { badge, buttons, cause, heading, instanceLink, muted, panel, processLink, table } from "../widgets.js";

const named = ({ id, paused, error }) => [h("b", {}, id), " ", paused && badge("paused"), cause(error)];

const sourcePause = (kind, feed, { id, paused }) => may(`${kind}s/pause`) && sharesStore() &&
  pauseButton(`${kind} ${id}`, paused, feed, (verb) => post(`${kind}s/${verb}`, { name: id }));

const INTAKE_COLUMNS = {
  Intake: named,
  Folder: ({ folder, pattern }) => [folder, muted(pattern)],
  Process: ({ process }) => processLink(process),
  Pending: ({ pending }) => count(pending),
  Taken: ({ taken }) => count(taken),
  Rejected: ({ rejected, last_rejection: last }) =>
    [h("span", { class: rejected > 0 && "fault strong" }, count(rejected)), last && muted(`The last: ${last}`)],
  "Last taken": (intake) => moment(intake.last_taken),
  "": (intake) => buttons(sourcePause("intake", intakes, intake)),
};

function runButton(id) {
  return may("schedules/*/run") && actionButton("Run now", `Run schedule ${id}`, async () => {
    const { instance } = await post(`schedules/${encodeURIComponent(id)}/run`);
    return `Started instance ${instance} for schedule ${id}.`;
  });
}

const SCHEDULE_COLUMNS = {
  Schedule: named,
  When: ({ cron, zone }) => [h("code", {}, cron), muted(zone)],
  Process: ({ process }) => processLink(process),
  Next: ({ next }) => moment(next),
  Last: ({ last }) => moment(last),
  "Last instance": ({ last_instance: id }) => id > 0 && instanceLink(id),
  Skipped: ({ skipped, last_skip: last }) => [count(skipped), last && muted(`The last: ${last}`)],
  "": (schedule) => buttons(runButton(schedule.id), sourcePause("schedule", schedules, schedule)),
};

export function sourcesScreen() {
  const view = () => [
    heading("Sources"),
    panel("intakes", "Intakes", null, show(intakes, (answer) =>
      table(answer.intakes, ({ id }) => id, INTAKE_COLUMNS, "No folder is watched. The keys intake.ID.* define one."))),
    panel("schedules", "Schedules", null, show(schedules, (answer) =>
      table(answer.schedules, ({ id }) => id, SCHEDULE_COLUMNS, "There is none. The keys schedule.ID.* define one."))),
  ];
  return { title: "Sources", feeds: [], view };
}

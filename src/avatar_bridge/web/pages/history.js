// The history page: the runs and usage of past sessions.
import { createCostChart, formatMeasure } from "../components/cost-chart.js";
import { createAgentTable, createPastRunRow } from "../components/history-tables.js";
import { createDefinition } from "../components/widgets.js";
import { createElement, getElement, getField, renderIfChanged, setText, setVisible } from "../lib/dom.js";
import { formatNumber, getBaseName } from "../lib/format.js";
import { getRouteParameter, navigate } from "../lib/route.js";
import { HistoryQuery } from "../state/history-query.js";

/**
 * @import {Measure} from "../components/cost-chart.js"
 * @import {App} from "../state/app.js"
 */

/** @type {Record<Measure, string>} */
const MEASURE_LABELS = { credits: "Credits", tokens: "Tokens", premiumRequests: "Premium requests" };
// Each of these route parameters has a select element with the id `history-<name>`.
const FILTER_PARAMETERS = ["days", "project", "by", "measure"];

/**
 * Return the local midnight, in Unix seconds, that starts the last `dayCount` days, or 0 for all time.
 * @param {number} dayCount
 */
function getRangeStart(dayCount) {
    const now = new Date();
    return dayCount > 0
        ? new Date(now.getFullYear(), now.getMonth(), now.getDate() + 1 - dayCount).getTime() / 1000 || 0
        : 0;
}

/** @type {(parameter: string, options: [value: string, label: string][], selectedValue: string) => void} */
function renderSelect(parameter, options, selectedValue) {
    const field = getField(`history-${parameter}`);
    renderIfChanged(field, options, () =>
        options.map(([value, label]) => createElement("option", { value, title: value }, label)),
    );
    field.value = selectedValue;
}

/**
 * Label each project with its directory name, or with its path if that name is not unique.
 * @type {(paths: string[]) => [value: string, label: string][]}
 */
function buildProjectOptions(paths) {
    const names = paths.map(getBaseName);
    return paths.filter(Boolean).map((path) => {
        const name = getBaseName(path);
        return [path, names.indexOf(name) === names.lastIndexOf(name) ? name : path];
    });
}

/** Displays the totals, the cost chart, the agents and the most expensive runs for the route's filters. */
export class HistoryPage {
    #query;

    /** @param {App} app */
    constructor(app) {
        this.#query = new HistoryQuery(app);
        for (const name of FILTER_PARAMETERS) {
            const field = getField(`history-${name}`);
            field.onchange = () => navigate({ [name]: field.value });
        }
    }

    /** Request the history if it is due, and display the latest reply. */
    render() {
        const days = getRouteParameter("days") || "30";
        const project = getRouteParameter("project");
        const groupBy = getRouteParameter("by") === "model" ? "model" : "agent";
        const since = getRangeStart(Number(days));
        this.#query.fetchIfDue({ since, by: groupBy, project: project || undefined });
        getField("history-days").value = days;
        getField("history-by").value = groupBy;
        const { history } = this.#query.reply;
        setText(
            getElement("history-notice"),
            this.#query.notice || (history?.agents.length ? "" : "Nothing is on record for this time."),
        );
        setVisible(getElement("history-results"), history?.agents.length);
        if (!history) return;
        const { total, agents, runs, projects } = history;
        renderSelect("project", [["", "All projects"], ...buildProjectOptions(projects)], project);
        const availableMeasures = /** @type {[Measure, string][]} */ (Object.entries(MEASURE_LABELS)).filter(
            ([name]) => total[name],
        );
        const [measure] = availableMeasures.find(([name]) => name === getRouteParameter("measure")) ??
            availableMeasures[0] ?? ["tokens"];
        renderSelect("measure", availableMeasures, measure);
        const prefix = total.partial ? "≥ " : "";
        renderIfChanged(getElement("history-total"), total, () => [
            createDefinition("Runs", formatNumber(total.runs)),
            ...availableMeasures.map(([name, label]) =>
                createDefinition(label, prefix + formatMeasure(name, total[name] ?? 0)),
            ),
        ]);
        renderIfChanged(getElement("history-chart"), [history.days, measure, since], () =>
            createCostChart(history.days, measure, since),
        );
        renderIfChanged(getElement("history-agents"), agents, () => [createAgentTable(agents)]);
        renderIfChanged(getElement("history-runs"), runs, () =>
            runs.map((run) => createElement("li", {}, ...createPastRunRow(run, { withName: true, withLink: true }))),
        );
    }
}

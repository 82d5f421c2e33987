// @ts-check
// Runs the user's SQL. Each run is a session of its own.

import { h, valueOf } from '../dom.js';
import { milliseconds } from '../format.js';
import { Poll } from '../poll.js';
import { failureOf, query, quote, run } from '../sql.js';
import { recall, remember } from '../stored.js';
import { empty, note, panel, select } from '../widgets.js';
import { failureView, locate, resultViews } from './worksheet_outcome.js';

const MAX_ROWS = 1000;

/** @param {import('../route.js').App} app @returns {import('../route.js').Page} */
export function worksheetPage(app) {
  let text = recall('sessionStorage', 'sql') ?? '';
  let schema = recall('sessionStorage', 'schema') ?? quote('FRESHET', 'PUBLIC');
  let began = 0, took = 0;
  /** @type {AbortController | undefined} */
  let running;
  /** It is described once, and so costs nothing as the user types. @type {import('../dom.js').Child} */
  let outcome = empty('Nothing has run yet.', 'Each run is a session of its own, so USE, SET and transactions last only to its end.');

  const poll = new Poll(async (signal) => {
    const [rows] = await query('SHOW SCHEMAS IN ACCOUNT', [], signal);
    const schemas = new Map(rows.map((row) => [String(row.database_name), String(row.name)]).map((path) => [quote(...path), path]));
    if (!schemas.has(schema)) [schema = ''] = schemas.keys();
    return schemas;
  }, app.render, 10000);

  const editor = () => /** @type {HTMLTextAreaElement | null} */ (document.querySelector('textarea'));

  async function execute() {
    const { selectionStart = 0, selectionEnd = 0 } = editor() ?? {};
    const whole = text, [from, to] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, text.length];
    const script = whole.slice(from, to), path = poll.value?.get(schema);
    if (running || !poll.value || !script.trim()) return;
    const { signal } = (running = new AbortController());
    began = performance.now();
    app.render();
    try {
      const results = await run(script, { max_rows: MAX_ROWS, ...(path && { database: path[0], schema: quote(path[1]) }) }, signal);
      outcome = resultViews(results, results.length > 1);
    } catch (thrown) {
      /** @type {import('../sql.js').Failure} */
      const failure = signal.aborted ? { message: 'Cancelled.' } : failureOf(thrown);
      const at = failure.line && failure.column ? from + locate(script, failure.line, failure.column) : undefined;
      outcome = [failureView(failure, whole, at, /;\s*\S/.test(script)), ...resultViews(failure.finished ?? [], true)];
      if (at !== undefined && text === whole) editor()?.setSelectionRange(at, at);
    }
    [running, took] = [undefined, performance.now() - began];
    app.render();
    poll.start(); // it may have made a schema
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === 'Escape') running?.abort();
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      execute();
    }
  }

  /** @param {Event} event */
  function oninput(event) {
    remember('sessionStorage', 'sql', (text = valueOf(event)));
  }

  /** @param {string} chosen */
  function chooseSchema(chosen) {
    remember('sessionStorage', 'schema', (schema = chosen));
  }

  return {
    poll,
    view: () => h('div', { class: 'stack', onkeydown },
      h('div', { class: 'heading' }, h('h1', {}, 'Worksheet'),
        select('Schema', [...poll.value ?? []].map(([id, path]) => [id, path.join('.')]), schema, chooseSchema)),
      panel('SQL', [
        h('span', { class: 'note', role: 'status' }, running ? `Running, ${Math.floor((performance.now() - began) / 1000)} s` : took > 0 && `Took ${milliseconds(took)}`),
        h('button', { class: 'action', 'aria-disabled': String(!running), onclick: () => running?.abort() }, 'Cancel', h('kbd', {}, 'Esc')),
        h('button', { class: 'action primary', 'aria-disabled': String(Boolean(running) || !poll.value), onclick: execute }, 'Run', h('kbd', {}, 'Ctrl+Enter')),
      ],
      h('textarea', { value: text, rows: 10, spellcheck: 'false', autocapitalize: 'off', 'aria-label': 'SQL', placeholder: 'SHOW DYNAMIC TABLES', oninput }),
      h('footer', {}, note('Runs the selection, or else everything.'))),
      h('div', { class: running ? 'stack outcome stale' : 'stack outcome', key: took }, outcome)),
  };
}

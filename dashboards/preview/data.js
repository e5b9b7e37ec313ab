// From a dashboard's JSON to the data frames that its panels draw.
import * as G from '@grafana/data';
import { CustomVariable, EmbeddedScene, SceneTimeRange, SceneVariableSet, sceneGraph } from '@grafana/scenes';
import { interpolateQueryExpr } from 'prometheus-plugin/escaping.mjs';
import { parseSampleValue, transformV2 } from 'prometheus-plugin/result_transformer.mjs';
import { lastValueFrom } from 'rxjs';

export const theme = G.createTheme({ colors: { mode: 'dark' } });
const DEFAULT_SCRAPE_INTERVAL = '15s';

G.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(G.standardTransformers))].map((t) => ({ id: t.id, name: t.name, transformation: async () => t })));

// Resolves the time range and the variables, in order, since one variable may depend on those before it.
export async function scopeOf(dashboard, args) {
  const time = (key) => (/^\d+$/.test(args[key]) ? new Date(args[key] * 1000).toISOString() : args[key] ?? dashboard.time[key]);
  const $variables = new SceneVariableSet({ variables: [] });
  const scene = new EmbeddedScene({ $variables, $timeRange: new SceneTimeRange({ from: time('from'), to: time('to') }) });
  const range = scene.state.$timeRange.state.value;
  if (!(range.from < range.to)) throw new Error(`no time lies between ${time('from')} and ${time('to')}`);
  const replace = (text, scoped, format) => sceneGraph.interpolate(scene, text, scoped, format);
  for (const v of dashboard.templating?.list ?? []) {
    const given = args.var.filter((pair) => pair.startsWith(`${v.name}=`)).map((pair) => pair.slice(v.name.length + 1));
    const [, selector, label] = /^label_values\((.+),\s*(\w+)\)$/.exec(v.query?.query ?? v.query) ?? [];
    const match = { 'match[]': replace(selector, {}, interpolateQueryExpr), start: range.from.unix(), end: range.to.unix() };
    const offered = label ? await window.prometheus(`label/${label}/values`, match) : [v.query];
    const chosen = given.length ? given : [v.current?.value ?? offered[0] ?? ''].flat();
    const value = v.multi ? chosen : chosen[0];
    const options = offered.map((o) => ({ label: o, value: o }));
    const state = { name: v.name, label: v.label, value, text: value, options, isMulti: v.multi, includeAll: v.includeAll, allValue: v.allValue };
    $variables.setState({ variables: [...$variables.state.variables, new CustomVariable(state)] });
  }
  return { range, replace, variables: $variables.state.variables };
}

// Stands in for Grafana's server, which picks the step, fills in the intervals and names the series.
export async function query(target, { range, replace }, points) {
  const minimum = replace(target.interval) || DEFAULT_SCRAPE_INTERVAL;
  const scrape = G.rangeUtil.intervalToSeconds(minimum);
  const step = G.rangeUtil.calculateInterval(range, points, minimum).intervalMs / 1000;
  const [from, to] = [range.from.unix(), range.to.unix()];
  const spans = { __interval: step, __rate_interval: Math.max(step + scrape, 4 * scrape), __range: to - from };
  const scoped = Object.fromEntries(Object.entries(spans).map(([name, s]) => [name, { value: `${s * 1000}ms` }]));
  const expr = replace(target.expr, scoped, interpolateQueryExpr);
  const { resultType, result } = await (target.instant
    ? window.prometheus('query', { query: expr, time: to })
    : window.prometheus('query_range', { query: expr, start: from - (from % step), end: to - (to % step), step }));
  const frame = (fields) => G.createDataFrame({ refId: target.refId, meta: { custom: { resultType } }, fields });
  if (!result.length) return [frame([])];
  return result.map(({ metric, value, values = [value] }) => frame([
    { name: 'Time', type: 'time', config: { interval: step * 1000 }, values: values.map(([t]) => t * 1000) },
    {
      name: metric.__name__ ?? 'Value', type: 'number', labels: metric, values: values.map(([, v]) => parseSampleValue(v)),
      config: target.legendFormat?.match(/^(?!__auto)./) ? { displayNameFromDS: G.renderLegendFormat(replace(target.legendFormat), metric) } : {},
    },
  ]));
}

// Grafana's panel plugins declare their options. This admits whichever ones the panel sets.
function optionsOf({ defaults, overrides }) {
  const { custom = {}, ...standard } = defaults;
  const ids = [...Object.keys(standard), ...Object.keys(custom).map((key) => `custom.${key}`), ...overrides.flatMap((o) => o.properties.map((p) => p.id))];
  return new G.FieldConfigOptionsRegistry(() => [...new Set(ids)].map((id) => ({
    id, name: id, path: id.replace('custom.', ''), isCustom: id.startsWith('custom.'), process: (value) => structuredClone(value),
    shouldApply: (field) => field.type === 'number' || !['min', 'max', 'decimals'].includes(id),
  })));
}

export async function framesOf(panel, scope, width) {
  const targets = panel.targets.filter((t) => !t.hide);
  const answers = await Promise.all(targets.map((t) => query({ ...t, interval: t.interval || panel.interval }, scope, panel.maxDataPoints ?? width)));
  const { data: shaped } = transformV2({ data: answers.flat() }, { targets }, {});
  const steps = panel.transformations ?? [];
  steps.forEach(({ id }) => G.standardTransformersRegistry.get(id)); // Throws on one that would be skipped in silence.
  const data = await lastValueFrom(G.transformDataFrame(steps, shaped));
  const fieldConfig = { defaults: {}, overrides: [], ...panel.fieldConfig };
  return G.applyFieldOverrides({ data, fieldConfig, fieldConfigRegistry: optionsOf(fieldConfig), replaceVariables: scope.replace, theme, timeZone: 'utc' });
}

export function faultsOf(panel, frames) {
  const fields = frames.flatMap((frame) => frame.fields);
  const explained = panel.type === 'stat' && panel.fieldConfig?.defaults?.noValue;
  if (!explained && !fields.some((f) => f.type === 'number' && f.values.some(Number.isFinite))) return ['no data'];
  const links = fields.filter((f) => f.type !== 'time' && f.values.length).flatMap((f) => f.getLinks({ valueRowIndex: 0 }));
  const faults = links.filter(({ href }) => /\$\{|=(&|$)|viewPanel=(?!\d+$)/.test(href)).slice(0, 1).map(({ href }) => `unresolved link ${href}`);
  if (panel.type !== 'table') return faults;
  if (frames.length > 1) faults.push(`${frames.length} tables instead of one`);
  const columns = frames[0].fields.map((f) => G.getFieldDisplayName(f, frames[0], frames));
  const wanted = (panel.transformations ?? []).filter((t) => t.id === 'organize').flatMap(({ options: o }) =>
    Object.keys({ ...o.indexByName, ...o.renameByName }).filter((name) => !o.excludeByName?.[name]).map((name) => o.renameByName?.[name] || name));
  wanted.push(...(panel.options?.sortBy ?? []).map((sort) => sort.displayName));
  return [
    ...faults,
    ...[...new Set(wanted)].filter((name) => !columns.includes(name)).map((name) => `missing column "${name}"`),
    ...columns.filter((name) => /^(Value( #\w+| \d+)?|Field( \d+)?|)$/.test(name)).map((name) => `unnamed column "${name}"`),
  ];
}

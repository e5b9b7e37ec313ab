// One component for each type of panel.
import * as G from '@grafana/data';
import { BarGauge, BigValue, measureText, TimeSeries, VizRepeater } from '@grafana/ui';
import { TableNG } from '@grafana/ui/unstable';
import { theme } from './data.js';

function Repeated({ panel: { options, fieldConfig }, frames, scope, render, width, height, ...rest }) {
  const getValues = () => G.getFieldDisplayValues({ fieldConfig, reduceOptions: options.reduceOptions, replaceVariables: scope.replace, theme, data: frames });
  const shared = { width, height, getValues, source: frames, orientation: options.orientation };
  return <VizRepeater {...shared} {...rest} getAlignmentFactors={G.getDisplayValueAlignmentFactors} renderValue={render} />;
}

function Stat(props) {
  const render = ({ value, ...layout }) => <BigValue {...props.panel.options} {...layout} value={value.display} theme={theme} />;
  return <Repeated {...props} render={render} autoGrid itemSpacing={3} />;
}

function Bars(props) {
  const { options, fieldConfig } = props.panel;
  function render({ value, ...layout }) {
    // Grafana leaves out the name of a lone bar, unless the panel sets a display name.
    const display = layout.count === 1 && !fieldConfig.defaults.displayName ? { ...value.display, title: undefined } : value.display;
    return <BarGauge {...options} {...layout} value={display} field={value.field} valueDisplayMode={options.valueMode} theme={theme} />;
  }
  const { minVizWidth, minVizHeight, maxVizHeight } = options.sizing === 'manual' ? options : { minVizWidth: 8, minVizHeight: 16, maxVizHeight: 300 };
  return <Repeated {...props} render={render} itemSpacing={10} {...{ minVizWidth, minVizHeight, maxVizHeight }} />;
}

function Graph({ panel, frames, scope: { range }, marks, width, height }) {
  const gapped = frames.filter((frame) => frame.length).map((frame, seriesIndex) => {
    const fields = frame.fields.map((f) => ({ ...f, state: { ...f.state, seriesIndex }, values: f.values.map((v) => (Number.isFinite(v) ? v : null)) }));
    return G.applyNullInsertThreshold({ frame: { ...frame, fields }, refFieldPseudoMin: +range.from, refFieldPseudoMax: +range.to });
  });
  const annotate = (plot) => plot.addHook('draw', (u) => marks.forEach(({ time, color }) => {
    u.ctx.save();
    u.ctx.fillStyle = theme.visualization.getColorByName(color);
    for (let y = 0; y < u.bbox.height; y += 10) u.ctx.fillRect(u.valToPos(time, 'x', true), u.bbox.top + y, 1, 5);
    u.ctx.restore();
  }));
  return <TimeSeries frames={gapped} timeRange={range} timeZone="utc" legend={panel.options.legend} {...{ width, height }}>{annotate}</TimeSeries>;
}

function Table({ panel: { options }, frames: [frame], scope, width, height }) {
  G.cacheFieldDisplayNames([frame]);
  return <TableNG data={frame} sortBy={options.sortBy} cellHeight={options.cellHeight} noHeader={!options.showHeader} timeRange={scope.range} {...{ width, height }} />;
}

// The runs of neighbouring cells that have the same label.
function stretches(time, cell) {
  const found = [];
  time.values.forEach((t, i) => {
    const [{ label }, last, to] = [cell(i), found.at(-1), t + time.config.interval];
    if (last?.label === label && last?.to === t) last.to = to;
    else if (label) found.push({ label, from: t, to });
  });
  return found;
}

// Rows of coloured cells over time. A row has a name, a time field, and a function from a position to a cell.
function Cells({ rows, scope: { range }, width, height, left }) {
  const x = (time) => left + ((width - left) * Math.max(time - range.from, 0)) / (range.to - range.from);
  const pitch = (height - 18) / rows.length;
  const ticks = [0.1, 0.3, 0.5, 0.7, 0.9].map((share) => +range.from + share * (range.to - range.from));
  return (
    <svg {...{ width, height }} fontSize={12} fill={theme.colors.text.primary} dominantBaseline="middle">
      {rows.map(({ name, time, cell }, r) => (
        <g key={r} transform={`translate(0 ${r * pitch})`}>
          {r % Math.ceil(14 / pitch) === 0 && <text x={left - 6} y={pitch / 2} textAnchor="end">{name}</text>}
          {time.values.map((t, i) => <rect key={i} x={x(t)} width={x(t + time.config.interval) - x(t)} height={pitch * 0.85} shapeRendering="crispEdges" {...cell(i)} />)}
          {stretches(time, cell).map(({ label, from, to }) => (
            <svg key={from} x={x(from)} width={x(to) - x(from)} height={pitch}><text x={4} y={pitch * 0.45} dominantBaseline="middle" fill={theme.colors.getContrastText(cell(time.values.indexOf(from)).fill, 3)}>{label}</text></svg>
          ))}
        </g>
      ))}
      {ticks.map((t) => <text key={t} x={x(t)} y={height - 8} textAnchor="middle">{G.dateTimeFormat(t, { format: 'HH:mm:ss' })}</text>)}
    </svg>
  );
}

function Heatmap(props) {
  const [time, ...buckets] = props.frames[0].fields;
  const most = Math.max(...buckets.flatMap((f) => f.values.filter(Number.isFinite)));
  const format = (le) => (isFinite(le) ? G.formattedValueToString(G.getValueFormat(props.panel.options.yAxis?.unit)(Number(le))) : le);
  const rows = buckets.reverse().map((f) => ({ name: format(f.labels.le), time, cell: (i) => ({ fill: 'orange', opacity: f.values[i] > 1e-9 ? 0.15 + (0.85 * f.values[i]) / most : 0 }) }));
  return <Cells {...props} rows={rows} left={70} />;
}

function Timeline(props) {
  const rows = props.frames.filter((frame) => frame.length).map(({ fields: [time, f] }) => ({
    name: f.config.displayNameFromDS ?? G.formatLabels(f.labels), time, cell: (i) => ({ fill: f.display(f.values[i]).color, label: f.display(f.values[i]).text }),
  }));
  return <Cells {...props} rows={rows} left={24 + Math.max(...rows.map(({ name }) => measureText(name, 12).width))} />;
}

function Text({ panel }) {
  return <div className="markdown-html" dangerouslySetInnerHTML={{ __html: G.renderTextPanelMarkdown(panel.options.content) }} />;
}

export const APPROXIMATED = { heatmap: Heatmap, 'state-timeline': Timeline };
export const PANELS = { stat: Stat, bargauge: Bars, timeseries: Graph, table: Table, text: Text, ...APPROXIMATED };

//! The answers as keys of the JSON report.

use super::{Answer, Entry, Place, Question};
use crate::model::View;
use crate::model::answers::{Answers, Moment, Tally};
use crate::reports::Options;
use crate::reports::units::counted;
use serde_json::{Map, Value, json};

/// A key for each question, which is null if the profile cannot tell, and `answer_notes` with the words on each.
pub fn keys(view: &View, options: &Options) -> Map<String, Value> {
    let answers = Answers::gather(view, options.per_thread);
    let (mut keys, mut notes) = (Map::new(), Map::new());
    for question in Question::ALL.into_iter().chain([Question::Latency]) {
        let Answer { form, entries, remark } = question.answer(view, &answers);
        let mut remarks: Vec<String> =
            remark.into_iter().map(Into::into).chain(entries.as_ref().err().map(ToString::to_string)).collect();
        let list = entries.ok().map(|entries| {
            let (shown, left_out) = options.cut(&entries);
            remarks.extend(left_out.first().map(|_| format!("--top leaves out {}.", counted(left_out.len(), "row"))));
            let is_by_thread = matches!(question, Question::Threads | Question::Waits | Question::Stacks);
            shown
                .iter()
                .map(|each| entry(form, each, view, &answers, options.per_thread && is_by_thread))
                .collect::<Vec<_>>()
        });
        let key = form.key();
        notes.insert(key.clone(), remarks.into());
        keys.insert(key, list.into());
    }
    keys.insert("answer_notes".into(), notes.into());
    keys
}

fn entry(form: &super::Form, entry: &Entry, view: &View, answers: &Answers, has_id: bool) -> Value {
    let cells = form.columns.iter().zip(&entry.cells).map(|(column, &cell)| (column.key.into(), cell.into()));
    let mut object: Map<String, Value> = cells.collect();
    object.extend(entry.name.clone().map(|name| (form.name.0.into(), name.into())));
    if has_id {
        object.insert("id".into(), entry.thread.as_ref().and_then(|thread| thread.id).into());
    }
    if let Some(thread) = &entry.thread {
        object.entry("count").or_insert(1.into());
        object.insert("thread".into(), thread.name.clone().into());
    }
    object.extend(form.lists.iter().map(|&key| (key.into(), json!([]))));
    for trail in &entry.trails {
        let names: Vec<_> = trail.place.rows(answers).iter().map(|&row| view.model.rows[row].name.as_str()).collect();
        let depth = names.len() + trail.place.omitted(answers);
        match trail.place {
            Place::Path(_) => object.extend([(trail.key.into(), names.into()), ("depth".into(), depth.into())]),
            Place::Function(_) | Place::Nowhere => _ = object.insert(trail.key.into(), names.first().copied().into()),
            Place::Ranked(_, Tally { count, total, max }) => {
                let ranked = json!({"path": names, "depth": depth, "count": count, "total": total, "max": max});
                object[trail.key].as_array_mut().into_iter().for_each(|list| list.push(ranked.clone()));
            }
            Place::Call(_, Moment { at, cpu, ref thread }) => {
                let (id, name) = (thread.as_ref().and_then(|it| it.id), thread.as_ref().map(|it| &it.name));
                let call =
                    json!({"path": names, "depth": depth, "at": at, "cpu": cpu, "thread": id, "thread_name": name});
                object.insert(trail.key.into(), call);
            }
            Place::Ran(ref ran) => {
                object[trail.key] =
                    names.iter().zip(ran).map(|(name, ran)| json!({"name": name, "self": ran.1})).collect();
            }
        }
    }
    object.into()
}
